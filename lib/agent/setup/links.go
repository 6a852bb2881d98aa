package setup

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// The kernel's own limit.
const mostLinks = 40

// openFolder is for root. It follows only links that nobody else can have made, or moved to where they are.
func openFolder(path string, makes bool) (*os.File, error) {
	const flags = syscall.O_RDONLY | syscall.O_DIRECTORY | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	at, err := syscall.Open("/", flags, 0)
	names := strings.Split(path, "/")
	for links := 0; err == nil && len(names) > 0; {
		name := names[0]
		if names = names[1:]; name == "" {
			continue
		}
		if makes {
			_ = syscall.Mkdirat(at, name, 0o755)
		}
		var parent syscall.Stat_t
		isRoots := syscall.Fstat(at, &parent) == nil && parent.Uid == 0 && parent.Mode&0o022 == 0
		if target, failure := os.Readlink("/proc/self/fd/" + strconv.Itoa(at) + "/" + name); failure == nil && isRoots && links < mostLinks {
			links, names = links+1, append(strings.Split(target, "/"), names...)
			if !strings.HasPrefix(target, "/") {
				continue
			}
			name = "/"
		}
		next, failure := syscall.Openat(at, name, flags, 0)
		_ = syscall.Close(at)
		at, err = next, failure
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(at), path), nil
}

// change does what it can to a folder, by its descriptor.
func change(path string, makes bool, apply func(fd int, now syscall.Stat_t)) {
	folder, err := openFolder(path, makes)
	if err != nil {
		return
	}
	defer folder.Close()
	var now syscall.Stat_t
	if syscall.Fstat(int(folder.Fd()), &now) == nil {
		apply(int(folder.Fd()), now)
	}
}

func addMode(path string, makes bool, bits uint32) {
	change(path, makes, func(fd int, now syscall.Stat_t) { _ = syscall.Fchmod(fd, now.Mode&0o7777|bits) })
}
