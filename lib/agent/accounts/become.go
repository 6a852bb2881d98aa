package accounts

import (
	"cmp"
	"runtime"
	"syscall"
	"unsafe"

	"sandkeeper/agent/sys"
)

// Each of these changes one thread, and the caller's goroutine stays on it. An exec then makes that the whole process.

func call(number uintptr, first, second, third int) error {
	if _, _, errno := syscall.RawSyscall6(number, uintptr(first), uintptr(second), uintptr(third), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func setIDs(uid, gid int) error {
	if err := call(syscall.SYS_SETRESGID, gid, gid, gid); err != nil {
		return err
	}
	return call(syscall.SYS_SETRESUID, uid, uid, uid)
}

const ambient, raise = 47, 2

// passOn has every program that is started from here keep this thread's capabilities, whoever its user is.
func passOn() error {
	held := sys.OwnCapabilities().Permitted
	err := sys.Capabilities{Effective: held, Permitted: held, Inheritable: held}.Set()
	for capability := 0; capability < 64 && err == nil; capability++ {
		if held&(1<<capability) != 0 {
			err = call(syscall.SYS_PRCTL, ambient, raise, capability)
		}
	}
	return err
}

// CanKeepPower says whether BecomeWithPower would work. A caller that is root loses nothing by asking.
func CanKeepPower() bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := sys.OwnCapabilities()
	defer before.Set()
	return sys.MayChangeUser() && passOn() == nil
}

// BecomeWithPower changes the ids, and keeps what root could do: write anywhere, and become another user.
func BecomeWithPower(uid, gid int) error {
	runtime.LockOSThread()
	if err := cmp.Or(call(syscall.SYS_PRCTL, syscall.PR_SET_KEEPCAPS, 1, 0), setIDs(uid, gid)); err != nil {
		return err
	}
	return passOn()
}

// Become leaves the rights of that user, and no more.
func (account Account) Become() error {
	runtime.LockOSThread()
	groups := make([]uint32, len(account.Groups))
	for index, id := range account.Groups {
		groups[index] = uint32(id)
	}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(&groups[0])), 0); errno != 0 {
		return errno
	}
	if err := setIDs(account.UID, account.GID); err != nil {
		return err
	}
	// Between two users who are not root, the kernel takes nothing away by itself.
	var kept sys.Capabilities
	if account.UID == 0 {
		kept.Permitted = sys.OwnCapabilities().Permitted
		kept.Effective = kept.Permitted
	}
	return kept.Set()
}
