package sys

import (
	"syscall"
	"unsafe"
)

const (
	// The kernel's limit on the size of a pipe, for all but the machine's root.
	largestPipe = 1 << 20
	pollHangUp  = 0x10
	// What was waiting comes in large pieces. Small ones are new, and thousands of them would overrun a stream's window.
	leastShare = 1 << 10
)

// PipeFrom gives our end, and the descriptor that a child writes to.
func PipeFrom() (*File, int, error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	return NewFile(ends[0]), ends[1], nil
}

// PipeTo gives our end, and the descriptor that a child reads.
func PipeTo() (*File, int, error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	return NewFile(ends[1]), ends[0], nil
}

// HasWriters says whether any process still has the other end of this pipe.
func (file *File) HasWriters() bool {
	request := struct {
		fd              int32
		events, revents int16
	}{fd: int32(file.Fd)}
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return request.revents&pollHangUp == 0
}

// Capacity is the most that can be waiting in this pipe or terminal.
func (file *File) Capacity() int {
	size, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(file.Fd), syscall.F_GETPIPE_SZ, 0)
	if errno != 0 {
		return largestPipe
	}
	return min(int(size), largestPipe)
}

// Drain gives what is waiting now to `take`, and so ends even if a writer goes on.
func (file *File) Drain(take func([]byte)) {
	for left := file.Capacity(); left > 0; {
		bytes, err := file.ReadReady()
		if err != nil {
			return
		}
		take(bytes)
		left -= max(len(bytes), leastShare)
		Recycle(bytes)
	}
}

// Each gives all that comes to `take`, until the end or an error.
func (file *File) Each(take func([]byte)) {
	for {
		bytes, err := file.ReadPooled()
		if err != nil {
			return
		}
		take(bytes)
		Recycle(bytes)
	}
}
