package snapshots

import (
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"sandkeeper/agent/sys"
)

const (
	noFollow   = 0x100
	openFlags  = syscall.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK | syscall.O_CLOEXEC
	folderOnly = openFlags | syscall.O_DIRECTORY
)

// folder is an open one. All is done relative to these, so no link is followed and no path is too long.
type folder struct {
	fd    int
	path  string
	users int
}

func openFolder(path string) (*folder, error) {
	fd, err := syscall.Open(path, folderOnly&^syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &folder{fd: fd, path: strings.TrimSuffix(path, "/"), users: 1}, nil
}

func (in *folder) pathOf(name string) string {
	if name == "." {
		return in.path
	}
	return in.path + "/" + name
}

// shortPathOf is for the calls that package syscall has only by path.
func (in *folder) shortPathOf(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(in.fd) + "/" + name
}

func (in *folder) failure(action, name string, err error) error {
	switch wrapped := err.(type) {
	case nil:
		return nil
	case interface{ Unwrap() error }:
		err = wrapped.Unwrap()
	}
	return &fs.PathError{Op: action, Path: in.pathOf(name), Err: err}
}

func (in *folder) enter(name string) (*folder, error) {
	fd, err := syscall.Openat(in.fd, name, folderOnly, 0)
	if err != nil {
		return nil, in.failure("open", name, err)
	}
	return &folder{fd: fd, path: in.pathOf(name), users: 1}, nil
}

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// parentOf opens the folder of a relative path.
func (in *folder) parentOf(path string) (parent *folder, name string, err error) {
	names := strings.Split(path, "/")
	if slices.ContainsFunc(names, func(name string) bool { return !isName(name) }) {
		return nil, "", errDamaged
	}
	parent = in.keep()
	for _, name := range names[:len(names)-1] {
		next, err := parent.enter(name)
		if parent.release(); err != nil {
			return nil, "", err
		}
		parent = next
	}
	return parent, names[len(names)-1], nil
}

func (in *folder) keep() *folder {
	in.users++
	return in
}

func (in *folder) release() {
	if in.users--; in.users == 0 {
		syscall.Close(in.fd)
	}
}

// names are in order. It may be called once.
func (in *folder) names() (names []string, err error) {
	for buffer := make([]byte, 8<<10); ; {
		count, err := syscall.ReadDirent(in.fd, buffer)
		if count <= 0 {
			slices.Sort(names)
			return names, in.failure("list", ".", err)
		}
		_, _, names = syscall.ParseDirent(buffer[:count], -1, names)
	}
}

func (in *folder) stat(name string, stat *syscall.Stat_t) error {
	text := append([]byte(name), 0)
	if _, _, errno := syscall.Syscall6(sysFstatat, uintptr(in.fd), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(stat)), noFollow, 0, 0); errno != 0 {
		return in.failure("stat", name, errno)
	}
	return nil
}

func (in *folder) setTime(name string, modified syscall.Timespec) error {
	text, times := append([]byte(name), 0), [2]syscall.Timespec{modified, modified}
	if _, _, errno := syscall.Syscall6(syscall.SYS_UTIMENSAT, uintptr(in.fd), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(&times)), noFollow, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func kindOf(stat *syscall.Stat_t) uint32 { return stat.Mode & syscall.S_IFMT }

// isPrivileged: this is root, or a mounted folder's owner with root's capabilities. Bit 1 is CAP_DAC_OVERRIDE.
func isPrivileged() bool { return sys.OwnCapabilities().Effective&(1<<1) != 0 }

// actingAs runs a task with these ids for its access to files, if this process may take them. A sandbox's root lacks the
// capabilities that would make that needless. Meanwhile no shell can use our descriptors, so the sandbox must be still.
func actingAs(uid, gid int, task func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 1, 0)
	defer sys.OwnCapabilities().Set()
	oldGid, _, _ := syscall.RawSyscall(syscall.SYS_SETFSGID, uintptr(gid), 0, 0)
	oldUid, _, _ := syscall.RawSyscall(syscall.SYS_SETFSUID, uintptr(uid), 0, 0)
	defer syscall.RawSyscall(syscall.SYS_SETFSGID, oldGid, 0, 0)
	defer syscall.RawSyscall(syscall.SYS_SETFSUID, oldUid, 0, 0)
	task()
}
