package sys

import (
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// Pollable is an *os.File or a connection of package net.
type Pollable interface {
	syscall.Conn
	io.Closer
	SetReadDeadline(time.Time) error
}

// File is a pipe, socket or terminal that is read and written without a thread.
type File struct {
	Pollable
	// Fd is valid until Close.
	Fd  int
	raw syscall.RawConn
}

// NewFile takes over a descriptor, and makes it non-blocking.
func NewFile(fd int) *File {
	_ = syscall.SetNonblock(fd, true)
	return Wrap(os.NewFile(uintptr(fd), ""))
}

// Wrap takes over what is open and non-blocking already.
func Wrap(open Pollable) *File {
	file := &File{Pollable: open}
	file.raw, _ = open.SyscallConn()
	_ = file.raw.Control(func(fd uintptr) { file.Fd = int(fd) })
	return file
}

// Open opens a FIFO or a device.
func Open(path string, flags int) (*File, error) {
	fd, err := OpenFd(path, flags|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	return NewFile(fd), nil
}

// OpenFd opens a descriptor that no child inherits.
func OpenFd(path string, flags int) (fd int, err error) {
	Briefly(func() { fd, err = syscall.Open(path, flags|syscall.O_CLOEXEC, 0o644) })
	return fd, err
}

func rawRead(fd uintptr, buffer []byte) (int, error) {
	for {
		count, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
		switch {
		case errno == syscall.EINTR:
		case errno != 0:
			return 0, errno
		case count == 0:
			return 0, io.EOF
		default:
			return int(count), nil
		}
	}
}

func (file *File) Read(buffer []byte) (count int, err error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	failure := file.raw.Read(func(fd uintptr) bool {
		count, err = rawRead(fd, buffer)
		return err != syscall.EAGAIN
	})
	if failure != nil {
		return 0, failure
	}
	return count, err
}

// ReadPooled holds no memory while it waits. The caller gives the bytes to Recycle.
func (file *File) ReadPooled() (bytes []byte, err error) {
	failure := file.raw.Read(func(fd uintptr) bool {
		bytes, err = readPooled(fd)
		return err != syscall.EAGAIN
	})
	if failure != nil {
		return nil, failure
	}
	return bytes, err
}

// ReadReady is ReadPooled that fails with EAGAIN where that would wait. It ignores the deadline.
func (file *File) ReadReady() (bytes []byte, err error) {
	if failure := file.raw.Control(func(fd uintptr) { bytes, err = readPooled(fd) }); failure != nil {
		return nil, failure
	}
	return bytes, err
}

func readPooled(fd uintptr) ([]byte, error) {
	buffer := Buffer()
	count, err := rawRead(fd, buffer)
	if err != nil {
		Recycle(buffer)
		return nil, err
	}
	return buffer[:count], nil
}

// StopReading fails the read that is waiting, and each later one until ResumeReading.
func (file *File) StopReading() { _ = file.SetReadDeadline(time.Unix(1, 0)) }

// ResumeReading undoes StopReading.
func (file *File) ResumeReading() { _ = file.SetReadDeadline(time.Time{}) }

func (file *File) Write(bytes []byte) (int, error) {
	if err := file.WriteParts(bytes); err != nil {
		return 0, err
	}
	return len(bytes), nil
}

// WriteParts writes them all, as one.
func (file *File) WriteParts(parts ...[]byte) (err error) {
	vectors := make([]syscall.Iovec, 0, len(parts))
	failure := file.raw.Write(func(fd uintptr) bool {
		for {
			vectors = vectors[:0]
			for _, part := range parts {
				if len(part) > 0 {
					vectors = append(vectors, syscall.Iovec{Base: &part[0], Len: uint64(len(part))})
				}
			}
			if len(vectors) == 0 {
				return true
			}
			count, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)))
			switch errno {
			case 0:
				for index, part := range parts {
					written := min(int(count), len(part))
					parts[index], count = part[written:], count-uintptr(written)
				}
			case syscall.EINTR:
			case syscall.EAGAIN:
				return false
			default:
				err = errno
				return true
			}
		}
	})
	if failure != nil {
		return failure
	}
	return err
}

// Ioctl is for requests that don't wait.
func (file *File) Ioctl(request uintptr, argument unsafe.Pointer) (err error) {
	failure := file.raw.Control(func(fd uintptr) {
		if _, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, fd, request, uintptr(argument)); errno != 0 {
			err = errno
		}
	})
	if failure != nil {
		return failure
	}
	return err
}

// Close closes those that were opened.
func Close(files ...*File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}
