package sys

import (
	"syscall"
	"unsafe"
)

// Capabilities are one thread's, a bit for each: see capget(2).
type Capabilities struct{ Effective, Permitted, Inheritable uint64 }

func (sets *Capabilities) exchange(number uintptr) error {
	const version3 = 0x20080522
	header := [2]uint32{version3}
	var halves [2][3]uint32
	all := []*uint64{&sets.Effective, &sets.Permitted, &sets.Inheritable}
	for index, set := range all {
		halves[0][index], halves[1][index] = uint32(*set), uint32(*set>>32)
	}
	if _, _, errno := syscall.RawSyscall(number, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&halves)), 0); errno != 0 {
		return errno
	}
	for index, set := range all {
		*set = uint64(halves[0][index]) | uint64(halves[1][index])<<32
	}
	return nil
}

// OwnCapabilities gives the calling thread's.
func OwnCapabilities() (sets Capabilities) {
	_ = sets.exchange(syscall.SYS_CAPGET)
	return sets
}

// Set gives them to the calling thread.
func (sets Capabilities) Set() error { return sets.exchange(syscall.SYS_CAPSET) }

// MayChangeUser says whether this process has CAP_SETGID and CAP_SETUID.
func MayChangeUser() bool {
	const both = 1<<6 | 1<<7
	return OwnCapabilities().Effective&both == both
}

// Access is access(2), except that capabilities count for a user who is not root, as they do when the file is used.
func Access(path string, how uint32) error {
	const workingDirectory, effective = -100, 0x200
	err := syscall.Access(path, how)
	if err == syscall.EACCES && OwnCapabilities().Effective != 0 {
		return syscall.Faccessat(workingDirectory, path, how, effective)
	}
	return err
}
