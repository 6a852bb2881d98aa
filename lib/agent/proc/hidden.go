package proc

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// Without CAP_SYS_PTRACE, a process's environment can be read only under its own ids. A server that changed its own would
// close its descriptors in /proc to its shells, so another process of the agent's does that.

const askingTime = 2 * time.Second

func isHidden(process Process) bool {
	stat, ok := sys.Stat(Path(process.Pid, ""))
	return ok && int(stat.Uid) != os.Geteuid() && process.Pid != 1 && !process.IsAgent() && places.HostMark == "" && sys.MayChangeUser()
}

// hiddenCarriers gives the other users' processes that carry a mark.
func hiddenCarriers(mark string) map[Token]bool {
	found := map[Token]bool{}
	answer, err := sys.MemoryFile()
	if err != nil {
		return found
	}
	defer answer.Close()
	program, _ := os.Executable()
	WatchChildren()
	files := []uintptr{answer.Fd(), answer.Fd(), answer.Fd()}
	child, err := Start(program, []string{program, "carriers", mark}, &syscall.ProcAttr{Files: files})
	if err != nil {
		return found
	}
	if !until(time.Now().Add(askingTime), child.HasEnded) {
		_ = syscall.Kill(child.Pid, syscall.SIGKILL)
	}
	text, _ := sys.TextAt(answer, 0, 1<<20)
	for line := range strings.Lines(text) {
		found[ParseToken(line)] = true
	}
	return found
}

// The role is taken here so that any program that asks can answer. A test's would run its tests again, without end.
func init() {
	if len(os.Args) == 3 && os.Args[1] == "carriers" {
		printCarriers(os.Args[2])
		os.Exit(0)
	}
}

// printCarriers is that other process.
func printCarriers(mark string) {
	runtime.GOMAXPROCS(1)
	runtime.LockOSThread()
	capabilities := sys.OwnCapabilities()
	for _, process := range List() {
		if stat, ok := sys.Stat(Path(process.Pid, "")); ok && int(stat.Uid) != os.Geteuid() {
			_, _, _ = syscall.RawSyscall(syscall.SYS_SETFSGID, uintptr(stat.Gid), 0, 0)
			_, _, _ = syscall.RawSyscall(syscall.SYS_SETFSUID, uintptr(stat.Uid), 0, 0)
			if _ = capabilities.Set(); Carries(process.Pid, mark) {
				fmt.Println(process.Token)
			}
		}
	}
}
