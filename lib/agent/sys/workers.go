package sys

import (
	"context"
	"sync"
	"syscall"
	"time"
)

const (
	// One each to run goroutines, to wait for the network, for Briefly and for Borrow, and one to spare.
	baseThreads = 5
	mostWorkers = 256
	// A burst of quick calls is through by then, and so costs no thread.
	growAfter   = 25 * time.Millisecond
	giveUpAfter = 2 * time.Second
)

var workers = struct {
	sync.Mutex
	free    chan struct{}
	count   int
	hasRoom func(pids int) bool
}{free: make(chan struct{}, mostWorkers)}

// StartWorkers makes the threads of an agent that takes calls. hasRoom says whether the pid limit allows more.
func StartWorkers(hasRoom func(pids int) bool) {
	MakeThreads(baseThreads - 1)
	workers.count, workers.hasRoom = 1, hasRoom
	workers.free <- struct{}{}
}

// Borrow reserves a thread for one goroutine whose system calls may take long, as those on files do.
// It fails with EAGAIN if all are taken and the pid limit leaves no room for another.
func Borrow(ctx context.Context) (giveBack func(), err error) {
	giveBack = func() { workers.free <- struct{}{} }
	for waited := time.Duration(0); waited < giveUpAfter; waited += growAfter {
		select {
		case <-workers.free:
			return giveBack, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(growAfter):
			if grow() {
				return giveBack, nil
			}
		}
	}
	return nil, syscall.EAGAIN
}

func grow() bool {
	workers.Lock()
	defer workers.Unlock()
	// Threads that are at work can't be counted, so for a moment each may be doubled.
	if workers.count == mostWorkers || !workers.hasRoom(workers.count+2*baseThreads) {
		return false
	}
	workers.count++
	MakeThreads(workers.count + baseThreads - 2)
	return true
}
