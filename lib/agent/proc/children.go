package proc

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"sandkeeper/agent/sys"
)

// Child is a process that the agent has started.
type Child struct {
	Token
	// Done closes once it has ended, and Status is set.
	Done chan struct{}
	// Status is the exit code, or 128 and the signal, as a shell gives it.
	Status int
}

var children = struct {
	sync.Mutex
	byPid map[int]*Child
}{byPid: map[int]*Child{}}

// WatchChildren must come before Start. Waiting for each child would take a thread for each.
var WatchChildren = sync.OnceFunc(func() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			for reapOne() {
			}
		}
	}()
})

func reapOne() bool {
	children.Lock()
	defer children.Unlock()
	var pid int
	var status syscall.WaitStatus
	sys.Briefly(func() { pid, _ = syscall.Wait4(-1, &status, syscall.WNOHANG, nil) })
	if child := children.byPid[pid]; child != nil {
		delete(children.byPid, pid)
		child.Status = status.ExitStatus()
		if status.Signaled() {
			child.Status = 128 + int(status.Signal())
		}
		close(child.Done)
	}
	return pid > 0
}

// Start fails with EAGAIN at the pid limit. It asks first, since a fork that fails counts as a hit of the limit.
func Start(path string, arguments []string, attributes *syscall.ProcAttr) (*Child, error) {
	if !Own().HasRoom(1) {
		return nil, syscall.EAGAIN
	}
	children.Lock()
	defer children.Unlock()
	var pid int
	var err error
	sys.Briefly(func() { pid, err = syscall.ForkExec(path, arguments, attributes) })
	if err != nil {
		return nil, err
	}
	yield(pid)
	process, _ := read(pid)
	child := &Child{Token: Token{pid, process.Started}, Done: make(chan struct{})}
	children.byPid[pid] = child
	return child, nil
}

// HasEnded doesn't wait.
func (child *Child) HasEnded() bool {
	select {
	case <-child.Done:
		return true
	default:
		return false
	}
}
