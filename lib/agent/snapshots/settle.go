package snapshots

import (
	"syscall"
)

// settle gives what has been made its attributes, owner, mode and time, as far as the sandbox's user may. It asks for no
// change that isn't needed, since that would count as one of the sandbox's own.
func settle(in *folder, name string, each *entry) error {
	var now syscall.Stat_t
	if err := in.stat(name, &now); err != nil {
		return err
	}
	isLink := kindOf(&now) == syscall.S_IFLNK
	if each.attributes != "" && !isLink {
		writeAttributes(in.shortPathOf(name), each.attributes)
	}
	if modified := (syscall.Timespec{Sec: each.Seconds, Nsec: int64(each.Nanoseconds)}); now.Mtim != modified {
		if err := unlessDenied(in.setTime(name, modified)); err != nil {
			return in.failure("set the time of", name, err)
		}
	}
	// A new owner clears the setuid bit, so it comes first. One that the user namespace lacks is an invalid one.
	if now.Uid != each.Uid || now.Gid != each.Gid {
		if err := unlessDenied(syscall.Fchownat(in.fd, name, int(each.Uid), int(each.Gid), noFollow)); err != nil && err != syscall.EINVAL {
			return in.failure("set the owner of", name, err)
		}
	}
	mode := uint32(each.Mode) & 0o7777
	if isLink || now.Mode&0o7777 == mode && each.attributes == "" {
		return nil
	}
	var err error
	chmod := func() { err = syscall.Fchmodat(in.fd, name, mode, 0) }
	if mode&syscall.S_ISGID != 0 && isPrivileged() {
		// Only a member of its group can make it setgid.
		actingAs(syscall.Geteuid(), int(each.Gid), chmod)
	} else {
		chmod()
	}
	return in.failure("set the mode of", name, unlessDenied(err))
}
