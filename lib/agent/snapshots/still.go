package snapshots

import (
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// sandboxRoot shows all of the sandbox's files, those on a tmpfs too, to a helper that is among its processes.
const sandboxRoot = "/proc/1/root"

// The longest that the clock of a file's times stands still.
const clockTick = 10 * time.Millisecond

var held struct {
	sync.Mutex
	pids   []int
	isOver bool
}

// beside runs a task that may hold the sandbox still. Its processes go on afterwards.
func beside(call *wire.Call, container string, task func() (any, error)) (any, error) {
	// These must be that container's processes, and above all not the machine's.
	isSandbox := sys.Exists(sandboxRoot+"/dev/.sandkeeper") && slices.ContainsFunc(proc.List(), func(process proc.Process) bool {
		return proc.Carries(process.Pid, "_SANDKEEPER_CONTAINER="+container)
	})
	if !isSandbox {
		return nil, refusal("a helper can't see the sandbox's files")
	}
	// Between these notes the host has them go on if the helper is killed.
	if err := call.Note(map[string]bool{"isHeld": true}); err != nil {
		return nil, err
	}
	defer call.Note(map[string]bool{"isHeld": false})
	defer LetGo()
	// No later write may get a time that has been listed.
	defer time.Sleep(clockTick)
	return task()
}

func refusal(message string) error { return &wire.Failure{Code: "refused", Message: message} }

func isStill(pid int) bool {
	for _, thread := range sys.Names(proc.Path(pid, "task")) {
		stat := sys.Text(proc.Path(pid, "task/"+thread+"/stat"), 4096)
		if end := strings.LastIndex(stat, ") "); end >= 0 && strings.IndexAny(stat[end+2:], "TtZX") != 0 {
			return false
		}
	}
	return true
}

// holdStill says whether it stopped any process. The sandbox's own agent is among them, since it writes files too.
// A parent stops before its children and goes on after them, so that no shell sees its job as stopped.
func holdStill() (hasStopped bool) {
	// One that waits in the kernel, as a parent does for its vfork, stops only once that is over.
	for round := range 100 {
		isMoving := false
		for _, process := range proc.List() {
			if process.Pid == 1 || process.Pid == os.Getpid() || isStill(process.Pid) {
				continue
			}
			isMoving = true
			if process.Parent <= 1 || round >= 50 || isStill(process.Parent) {
				hasStopped = stop(process.Pid) || hasStopped
			}
		}
		if !isMoving {
			break
		}
		time.Sleep(time.Duration(min(round+1, 20)) * time.Millisecond)
	}
	return hasStopped
}

func stop(pid int) (isNew bool) {
	held.Lock()
	defer held.Unlock()
	if held.isOver {
		return false
	}
	if isNew = !slices.Contains(held.pids, pid); isNew {
		held.pids = append(held.pids, pid)
	}
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	return isNew
}

// LetGo is for good. What was stopped before the helper came stays so.
func LetGo() {
	held.Lock()
	defer held.Unlock()
	for _, pid := range slices.Backward(held.pids) {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	held.pids, held.isOver = nil, true
}

// mappedInodes are those of files that a process can write through memory, which sets no time.
func mappedInodes() map[string]bool {
	inodes := map[string]bool{}
	for _, process := range proc.List() {
		for line := range strings.Lines(sys.Text(proc.Path(process.Pid, "maps"), 64<<20)) {
			if fields := strings.Fields(line); len(fields) > 4 && (fields[1] == "rw-s" || fields[1] == "rwxs") {
				inodes[fields[4]] = true
			}
		}
	}
	return inodes
}
