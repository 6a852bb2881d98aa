package sys

import (
	"encoding/binary"
	"syscall"
	"time"
	"unsafe"
)

// Born gives the time at which a file was made, where its filesystem keeps that: see statx(2). The caller has a thread.
func Born(path string) (time.Time, bool) {
	const wantsBirth, birthOffset = 0x800, 80
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return time.Time{}, false
	}
	var found [256]byte
	workingDirectory := -100
	_, _, errno := syscall.Syscall6(statx, uintptr(workingDirectory), uintptr(unsafe.Pointer(name)), 0, wantsBirth, uintptr(unsafe.Pointer(&found)), 0)
	seconds, nanoseconds := binary.LittleEndian.Uint64(found[birthOffset:]), binary.LittleEndian.Uint32(found[birthOffset+8:])
	return time.Unix(int64(seconds), int64(nanoseconds)), errno == 0 && binary.LittleEndian.Uint32(found[:])&wantsBirth != 0 && seconds > 0
}
