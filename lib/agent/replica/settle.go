package replica

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// Settle gives what is at the entry's path its owner, mode and times. It asks for no change that isn't needed, since the disk
// may be read-only.
func Settle(root string, entry *Entry, excuse func(error) error) error {
	path := root + "/" + entry.Path
	var now syscall.Stat_t
	if err := syscall.Lstat(path, &now); err != nil {
		return excuse(&fs.PathError{Op: "lstat", Path: path, Err: err})
	}
	setTimes(path, [2]syscall.Timespec{entry.Atim, entry.Mtim})
	chown := func() error {
		if now.Uid == entry.Uid && now.Gid == entry.Gid {
			return nil
		}
		return excuse(os.Lchown(path, int(entry.Uid), int(entry.Gid)))
	}
	chmod := func() error {
		if now.Mode == entry.Mode || now.Mode&syscall.S_IFMT == syscall.S_IFLNK {
			return nil
		}
		if err := syscall.Chmod(path, entry.Mode&0o7777); err != nil {
			return excuse(&fs.PathError{Op: "chmod", Path: path, Err: err})
		}
		return nil
	}
	// A new owner clears a file's setuid bit. A sandbox's root can make a folder setgid only while it has root's group.
	first, second := chown, chmod
	if entry.IsFolder() {
		first, second = chmod, chown
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func setTimes(path string, times [2]syscall.Timespec) {
	const noFollow = 0x100
	workingDirectory := -100
	if name, err := syscall.BytePtrFromString(path); err == nil {
		_, _, _ = syscall.Syscall6(syscall.SYS_UTIMENSAT, uintptr(workingDirectory), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&times)), noFollow, 0, 0)
	}
}

// The kernel's limit on an attribute, and on the list of their names.
const mostAttributeBytes = 64 << 10

// A security label belongs to its place, and a file capability must not reach the host.
func attributesOf(path string) []string {
	size, err := syscall.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	list := make([]byte, size)
	if size, err = syscall.Listxattr(path, list); err != nil {
		return nil
	}
	return slices.DeleteFunc(strings.Split(string(list[:size]), "\x00"), func(name string) bool {
		return name == "" || strings.HasPrefix(name, "security.")
	})
}

// copyAttributes goes as far as the filesystem lets it.
func copyAttributes(from, to string) {
	for _, name := range attributesOf(to) {
		_ = syscall.Removexattr(to, name)
	}
	for _, name := range attributesOf(from) {
		value := make([]byte, mostAttributeBytes)
		if size, err := syscall.Getxattr(from, name, value); err == nil {
			_ = syscall.Setxattr(to, name, value[:size], 0)
		}
	}
}
