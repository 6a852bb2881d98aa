// Package still stops the sandbox's processes for a moment, so that its files can be read or replaced as of one instant.
package still

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

var (
	// Whatever starts a process or changes a file waits for this.
	gate     sync.RWMutex
	watchers sync.Map
	isHeld   atomic.Bool
)

// It names what is stopped, for the next server if this one is killed.
func recordPath() string {
	return places.Run + "/still." + places.Build + "." + strconv.Itoa(os.Geteuid())
}

// Hold is one time of holding still.
type Hold struct {
	stopped []proc.Token
	// Where they are recorded.
	path string
}

// Begin waits for any other hold to end.
func Begin() *Hold {
	gate.Lock()
	tell(true)
	hold := &Hold{path: recordPath()}
	hold.Tighten()
	return hold
}

// Await returns once the sandbox is not held, and says whether it was.
func Await() (wasHeld bool) {
	if wasHeld = !gate.TryRLock(); wasHeld {
		gate.RLock()
	}
	gate.RUnlock()
	return wasHeld
}

// Watch has the listener told when a hold begins and ends.
func Watch(listener func(isHeld bool)) (stop func()) {
	if watchers.Store(&listener, nil); isHeld.Load() {
		listener(true)
	}
	return func() { watchers.Delete(&listener) }
}

// A host that is not reading must not hold up the others' commands for ever.
func tell(isNowHeld bool) {
	isHeld.Store(isNowHeld)
	var told sync.WaitGroup
	for listener := range watchers.Range {
		told.Add(1)
		go func() {
			defer told.Done()
			(*listener.(*func(bool)))(isNowHeld)
		}()
	}
	done := make(chan struct{})
	go func() {
		told.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(100 * time.Millisecond):
	}
}

func isStill(pid int) bool {
	for _, thread := range sys.Names(proc.Path(pid, "task")) {
		stat := sys.Text(proc.Path(pid, "task/"+thread+"/stat"), 4096)
		if end := strings.LastIndex(stat, ") "); end >= 0 && strings.IndexAny(stat[end+2:], "TtZX") != 0 {
			return false
		}
	}
	return true
}

// Tighten stops what has started since, and says whether there was any. The agents go on: they carry the hosts' calls.
// A parent stops before its children and goes on after them, so that no shell sees its job as stopped.
func (hold *Hold) Tighten() (hasStopped bool) {
	// One that waits in the kernel, as a parent does for its vfork, stops only once that is over.
	for round := range 100 {
		moving := map[int]proc.Process{}
		for _, process := range proc.List() {
			if process.Pid != 1 && !process.IsAgent() && syscall.Kill(process.Pid, 0) == nil && !isStill(process.Pid) {
				moving[process.Pid] = process
			}
		}
		if len(moving) == 0 {
			break
		}
		var next []int
		for pid, process := range moving {
			if _, waits := moving[process.Parent]; waits && round < 50 {
				continue
			}
			if next = append(next, pid); !slices.Contains(hold.stopped, process.Token) {
				hold.stopped, hasStopped = append(hold.stopped, process.Token), true
			}
		}
		hold.record()
		for _, pid := range next {
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
		time.Sleep(time.Duration(min(round+1, 20)) * time.Millisecond)
	}
	return hasStopped
}

func (hold *Hold) record() {
	var text strings.Builder
	for _, token := range hold.stopped {
		text.WriteString(token.String() + "\n")
	}
	_ = sys.Put(hold.path, text.String())
}

// End leaves stopped what was so before.
func (hold *Hold) End() {
	letGo(hold.stopped, hold.path)
	tell(false)
	gate.Unlock()
}

// EndOrphaned is for a server whose predecessor was killed in the middle of a hold.
func EndOrphaned() { letGo(recorded(recordPath()), recordPath()) }

func recorded(path string) (tokens []proc.Token) {
	for line := range strings.Lines(sys.Text(path, 1<<20)) {
		tokens = append(tokens, proc.ParseToken(line))
	}
	return tokens
}

func letGo(tokens []proc.Token, path string) {
	for _, token := range slices.Backward(tokens) {
		if token.IsAlive() {
			_ = syscall.Kill(token.Pid, syscall.SIGCONT)
		}
	}
	if len(tokens) > 0 {
		sys.Remove(path)
	}
}
