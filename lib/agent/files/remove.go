package files

import (
	"os"
	"syscall"
)

func remove(t *task) error { return removePath(trimmed(t.Path), t.Recursive) }

func removePath(path string, isRecursive bool) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	root, _ := os.Stat("/")
	switch name := nameOf(path); {
	case !info.IsDir():
		return syscall.Unlink(path)
	case os.SameFile(info, root):
		return syscall.EPERM
	case name == "." || name == "..":
		return refusal("dots", path)
	case isRecursive:
		return os.RemoveAll(path)
	}
	if err := syscall.Rmdir(path); err != syscall.EEXIST {
		return err
	}
	return syscall.ENOTEMPTY
}
