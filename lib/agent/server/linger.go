package server

import (
	"os"
	"slices"
	"sync"
	"time"

	"sandkeeper/agent/proc"
)

var lingering sync.Mutex

// linger returns once no process that a command has left behind runs any more. Until then, the guard is needed.
func linger() {
	if !lingering.TryLock() {
		return
	}
	defer lingering.Unlock()
	self, _ := proc.Find(os.Getpid())
	isLeft := func(process proc.Process) bool {
		isOursOrOrphan := process.Parent == 1 || process.Parent == self.Pid
		return isOursOrOrphan && process.Started >= self.Started && proc.MarkOf(process.Pid) != ""
	}
	for pause := 50 * time.Millisecond; slices.ContainsFunc(proc.List(), isLeft); pause = min(2*pause, 5*time.Second) {
		time.Sleep(pause)
	}
}
