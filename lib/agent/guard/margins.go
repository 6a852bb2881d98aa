package guard

import (
	"context"
	"math"
	"sync/atomic"
	"syscall"

	"sandkeeper/agent/sys"
)

// margin is what the last look left, for callers that must not wait for the next unless it matters.
type margin struct {
	settings string
	// free has the bytes that each disk had, by a path on it.
	free map[string]int64
	// room is how much may be written before anything can be over a limit.
	room int64
	// With a quota, written is what the server and the commands that have ended had written. Otherwise it is -1.
	written int64
	// needsWalk: the end of every command takes a look.
	needsWalk bool
	// admitted counts the bytes of file calls since.
	admitted atomic.Int64
}

var margins atomic.Pointer[margin]

func (w *watcher) diskRoom() int64 {
	room := int64(math.MaxInt64)
	for _, each := range w.disks {
		room = min(room, each.room())
	}
	if w.quota != nil {
		room = min(room, w.quota.room())
	}
	return room
}

func (w *watcher) publishMargins() {
	latest := &margin{settings: w.settings, free: map[string]int64{}, room: w.diskRoom(), written: -1}
	latest.needsWalk = w.needsWalk() || w.needsSearch()
	for _, each := range w.disks {
		latest.free[each.path] = each.free
	}
	if w.quota != nil {
		latest.written = w.earlier.ownWrites()
	}
	margins.Store(latest)
}

func (last *margin) isUsedUp() (isUsedUp bool) {
	sys.Briefly(func() {
		for path, before := range last.free {
			// Room that was made counts too: a quota that was overrun allows less again.
			if free, _, ok := spaceOn(path); ok && max(before-free, free-before) >= last.room {
				isUsedUp = true
			}
		}
	})
	// On a disk that others use, what they delete can hide what was written.
	return isUsedUp || last.written >= 0 && tallyOf(syscall.Getpid()).toDisk-last.written >= last.room
}

// Settle is for the end of a command, which may have passed a limit since the last look.
func Settle() {
	if last := margins.Load(); last != nil && (last.needsWalk || last.isUsedUp()) {
		_ = withThread(context.Background(), func() { state.look(true) })
	}
}

// Admission fails the writes of one file call once they have passed a limit. The caller has a thread.
type Admission struct {
	hits    Hits
	written int64
}

// NewAdmission is for a call that is about to write.
func NewAdmission() *Admission { return &Admission{hits: SoFar()} }

// Admit counts bytes that the call writes.
func (call *Admission) Admit(bytes int) error {
	last := margins.Load()
	if last == nil {
		return nil
	}
	if call.written += int64(bytes); last.admitted.Add(int64(bytes)) >= last.room {
		state.Lock()
		state.look(true)
		state.Unlock()
	}
	// A small file is not the cause of what another process has hit.
	if call.written > leastSlack && call.hits.isOfDisk() {
		return syscall.ENOSPC
	}
	return nil
}
