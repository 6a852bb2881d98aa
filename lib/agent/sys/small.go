package sys

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"unsafe"
)

// Text gives a small file, or "" if it can't be read. A FIFO in its place holds nothing up.
func Text(path string, mostBytes int) (text string) {
	Briefly(func() {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		defer syscall.Close(fd)
		bytes := make([]byte, 0, min(mostBytes, 1024))
		for len(bytes) < mostBytes {
			bytes = slices.Grow(bytes, 512)
			count, err := syscall.Read(fd, bytes[len(bytes):min(cap(bytes), mostBytes)])
			if count <= 0 && err != syscall.EINTR {
				break
			}
			bytes = bytes[:len(bytes)+max(count, 0)]
		}
		text = string(bytes)
	})
	return text
}

// Names gives what a folder holds, in order; nothing if it can't be read.
func Names(folder string) (names []string) {
	Briefly(func() {
		if open, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			names, _ = open.Readdirnames(-1)
			open.Close()
		}
	})
	slices.Sort(names)
	return names
}

// Stat follows links. It gives false if there is nothing to see.
func Stat(path string) (stat syscall.Stat_t, ok bool) {
	Briefly(func() { ok = syscall.Stat(path, &stat) == nil })
	return stat, ok
}

// Exists follows links.
func Exists(path string) bool {
	_, ok := Stat(path)
	return ok
}

// IsKind takes one of syscall's S_IF constants.
func IsKind(path string, kind uint32) bool {
	stat, ok := Stat(path)
	return ok && stat.Mode&syscall.S_IFMT == kind
}

// SameFile follows links.
func SameFile(one, other string) bool {
	first, ok := Stat(one)
	second, alsoOk := Stat(other)
	return ok && alsoOk && first.Dev == second.Dev && first.Ino == second.Ino
}

// What May asks about.
const (
	Read  = 4
	Write = 2
	Enter = 1
)

// May says whether this process may use the path so.
func May(how uint32, path string) (ok bool) {
	Briefly(func() { ok = Access(path, how) == nil })
	return ok
}

// MakeFolder makes its parents too.
func MakeFolder(path string) (err error) {
	Briefly(func() { err = os.MkdirAll(path, 0o755) })
	return err
}

// Remove deletes a file, or a folder of a few.
func Remove(path string) { Briefly(func() { _ = os.RemoveAll(path) }) }

// Put replaces a small file in one step, and makes its folder.
func Put(path, text string) (err error) {
	Briefly(func() {
		// The dot hides it from a shell that loads the folder.
		draft := filepath.Join(filepath.Dir(path), ".draft."+strconv.Itoa(os.Getpid()))
		if err = writeNew(draft, text); err != nil {
			_, _ = os.MkdirAll(filepath.Dir(path), 0o755), os.Remove(draft)
			err = writeNew(draft, text)
		}
		if err == nil {
			err = syscall.Rename(draft, path)
		}
		if err != nil {
			_ = os.Remove(draft)
		}
	})
	return err
}

// writeNew follows no link that another user may have left under that name.
func writeNew(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return cmp.Or(err, file.Close())
}

// MemoryFile is a file with no name, on no disk.
func MemoryFile() (*os.File, error) {
	const closeOnExec = 1
	name := []byte("sandkeeper\x00")
	fd, _, errno := syscall.RawSyscall(memfdCreate, uintptr(unsafe.Pointer(&name[0])), closeOnExec, 0)
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(fd, ""), nil
}

// TextAt gives an open file from an offset on, and false if there is more than mostBytes of it.
func TextAt(file *os.File, offset int64, mostBytes int64) (text string, ok bool) {
	Briefly(func() {
		stat, err := file.Stat()
		if err != nil || stat.Size()-offset > mostBytes {
			return
		}
		bytes := make([]byte, max(stat.Size()-offset, 0))
		count, err := file.ReadAt(bytes, offset)
		text, ok = string(bytes[:count]), err == nil || err == io.EOF
	})
	return text, ok
}
