package files

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// No path is cleaned here: links decide what ".." means.

// With a slash at its end, a path would name what a link leads to.
func trimmed(path string) string { return cmp.Or(strings.TrimRight(path, "/"), "/") }

func parentOf(path string) string { return trimmed(path[:strings.LastIndexByte(path, '/')+1]) }

func nameOf(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func factsOf(info os.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func isLink(info os.FileInfo) bool { return info.Mode()&os.ModeSymlink != 0 }

func isMissing(err error) bool { return errors.Is(err, syscall.ENOENT) }

func at(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: verb, Path: path, Err: err}
}

// nearest gives the longest beginning of a path that names something.
func nearest(path string) string {
	if _, err := os.Lstat(path); err == nil || path == "/" {
		return path
	}
	return nearest(parentOf(path))
}

// makeFolder makes its parents too.
func makeFolder(path string) error {
	err := os.MkdirAll(path, 0o777)
	// A link that leads nowhere is in the way.
	if errors.Is(err, syscall.EEXIST) {
		return at("mkdir", path, syscall.ENOTDIR)
	}
	return err
}

func namesIn(folder string) ([]string, error) {
	open, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer open.Close()
	return open.Readdirnames(-1)
}

// Unlike os.Rename, it replaces an empty folder.
func rename(from, to string) error {
	err := syscall.Rename(from, to)
	if err == syscall.EEXIST {
		err = syscall.ENOTEMPTY
	}
	return at("rename to", to, err)
}

func chmod(path string, mode uint32) error {
	return at("chmod", path, syscall.Chmod(path, mode&0o7777))
}

// setTime sets that of a link itself.
func setTime(path string, mtime time.Time) error {
	const noFollow = 0x100
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return err
	}
	moment := syscall.Timespec{Sec: mtime.Unix(), Nsec: int64(mtime.Nanosecond())}
	times, workingDirectory := [2]syscall.Timespec{moment, moment}, -100
	_, _, errno := syscall.Syscall6(syscall.SYS_UTIMENSAT, uintptr(workingDirectory), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&times)), noFollow, 0, 0)
	if errno != 0 {
		return at("set the time of", path, errno)
	}
	return nil
}
