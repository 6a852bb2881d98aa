package proc

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const (
	// Grace is the time between TERM and KILL.
	Grace        = time.Second
	killingTime  = 4 * time.Second
	restingTime  = 100 * time.Millisecond
	reapingTime  = 500 * time.Millisecond
	longestPause = 10 * time.Millisecond
)

// End sends TERM, and KILL after the grace; with none, only KILL. It gives false if any member survives.
func (family *Family) End(grace time.Duration) bool {
	for _, leader := range family.members {
		if grace > 0 {
			awaitRest(leader)
		}
		stopGroup(leader)
	}
	family.freeze()
	if grace > 0 {
		family.signal(syscall.SIGTERM)
		family.signal(syscall.SIGCONT)
		for deadline := time.Now().Add(grace); len(family.living) > 0 && family.await(deadline); {
			family.gather()
		}
	}
	deadline := time.Now().Add(killingTime)
	// A look misses the child of a process that forks and ends during it, so it takes two to find nobody.
	for kills := 0; len(family.living) > 0 || family.gather(); {
		// However late it has become, nobody counts as a survivor who has not been killed twice.
		if time.Now().After(deadline) && kills >= 2 {
			return false
		}
		if family.freeze() && time.Until(deadline) > time.Second {
			continue
		}
		family.signal(syscall.SIGKILL)
		kills++
		family.await(time.Now().Add(time.Second))
		family.gather()
	}
	family.awaitReaping()
	return true
}

// until polls, at first quickly. It gives false at the deadline.
func until(deadline time.Time, holds func() bool) bool {
	for pause := longestPause / 16; !holds(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// A bash that gets TERM on its way back from a write prints the same text again as it exits, and an abort that answers
// that text comes at just that moment.
func awaitRest(leader Token) {
	until(time.Now().Add(restingTime), func() bool {
		process, ok := Find(leader.Pid)
		return !ok || process.Token != leader || process.State != 'R'
	})
}

// The group of a session's leader is all family, and stopping it at once frees the CPU for the rest of the work.
func stopGroup(leader Token) {
	// To kill, -1 would mean everyone.
	if process, ok := Find(leader.Pid); ok && process.Token == leader && process.Session == leader.Pid && leader.Pid > 1 {
		_ = syscall.Kill(-leader.Pid, syscall.SIGSTOP)
	}
}

// Stopped, the family can't fork between a look and a kill. It says whether the look found anyone new.
func (family *Family) freeze() bool {
	family.signal(syscall.SIGSTOP)
	grew := family.gather()
	family.signal(syscall.SIGSTOP)
	return grew
}

func (family *Family) signal(signal syscall.Signal) {
	for _, process := range family.living {
		_ = Signal(process.Pid, signal)
	}
}

// await looks at one process at a time, which is all that a starved sandbox has time for.
func (family *Family) await(deadline time.Time) bool {
	for _, process := range family.living {
		if !until(deadline, func() bool { return !process.IsAlive() }) {
			return false
		}
	}
	return time.Now().Before(deadline)
}

// The dead count towards the pid limit until init has reaped them. The host has no such limit of ours.
func (family *Family) awaitReaping() {
	if places.HostMark != "" {
		return
	}
	deadline := time.Now().Add(reapingTime)
	for pid := range family.members {
		until(deadline, func() bool { return !sys.Exists(Path(pid, "stat")) })
	}
}

// MaySignal is false for a process that is beyond this one's rights, or gone.
func MaySignal(pid int) bool { return pid > 0 && Signal(pid, 0) == nil }

// Signal sends one to a process. Without CAP_KILL, as in the containers of 0.1.0, root must become its owner for that.
func Signal(pid int, signal syscall.Signal) error {
	err := syscall.Kill(pid, signal)
	if err != syscall.EPERM || syscall.Getuid() != 0 {
		return err
	}
	_, uids, _ := strings.Cut(sys.Text(Path(pid, "status"), 4096), "\nUid:\t")
	uid, _, _ := strings.Cut(uids, "\t")
	WatchChildren()
	asOwner := &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(number(uid)), NoSetGroups: true}}
	child, failure := Start("/bin/sh", []string{"sh", "-c", fmt.Sprintf("kill -%d %d", signal, pid)}, &syscall.ProcAttr{Sys: asOwner})
	if failure == nil && until(time.Now().Add(time.Second), child.HasEnded) && child.Status == 0 {
		return nil
	}
	return err
}
