// Package sys makes system calls in ways that never need a new thread.
//
// Go starts a thread whenever all of its own are inside system calls, and dies if it can't. A sandbox may well be at
// its pid limit, so the agent makes its threads beforehand and keeps to them: a call that can't block goes through
// File, a brief one through Briefly, and long work has a thread from Borrow.
package sys

import (
	"runtime"
	"sync"
)

var brief sync.Mutex

// Briefly runs a few quick system calls. They all share one thread, so the task must not wait, nor call this again.
func Briefly(task func()) {
	brief.Lock()
	defer brief.Unlock()
	task()
}

// MakeThreads sees to it that this many threads exist besides the caller's. Go keeps them when they fall idle.
func MakeThreads(count int) {
	var pinned, freed sync.WaitGroup
	release := make(chan struct{})
	pinned.Add(count)
	freed.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			pinned.Done()
			<-release
			runtime.UnlockOSThread()
			freed.Done()
		}()
	}
	pinned.Wait()
	close(release)
	freed.Wait()
}
