// Package guard keeps a sandbox within the limits that its engine does not enforce. It looks, and kills the cause.
//
// The nearer a limit is, the more often it looks. While nothing of the user's runs, it hardly looks at all.
package guard

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

const (
	mebibyte = 1 << 20

	shortestPause = 5 * time.Millisecond
	// The shortest while the user's processes are there, and seem to do nothing.
	quietPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// An engine's exec starts processes that we are not told of.
	idlePause = 30 * time.Second
	// How long the sandbox counts as busy after the last sign of it.
	busyTime = time.Second
)

// Settings come from the host. A limit of 0 is none.
type Settings struct {
	MemoryMb int64 `json:"memoryMb"`
	// HalfOfMemory stands in for MemoryMb, unless the kernel has a limit of its own.
	HalfOfMemory bool  `json:"halfOfMemory"`
	Pids         int64 `json:"pids"`
	DiskMb       int64 `json:"diskMb"`
	KeepsReserve bool  `json:"keepsReserve"`
	// Mounted has the targets of the user's mounts.
	Mounted []string `json:"mounted"`
}

// watcher is what one set of settings has found so far.
type watcher struct {
	settings string
	folders  *ownFolders
	disks    []*disk
	quota    *quota
	memory   *memoryLimit
	pids     int64

	// earlier is what the processes had done at the end of a recent look.
	earlier *survey
	// busyAt is when there was last a reason to look often.
	stirredAt, busyAt time.Time
	// The last search of the sandbox's files for a claim on a reserve.
	searchedAt time.Time
	searchTook time.Duration
}

var state struct {
	sync.Mutex
	*watcher
}

var (
	stirred = make(chan struct{}, 1)
	changed = make(chan struct{}, 1)
	running sync.Once
)

func settingsPath() string { return places.Run + "/guard" }

// Configure takes a host's settings, and keeps them for a server that takes this one's place.
func Configure(call *wire.Call, settings Settings) (any, error) {
	text, err := json.Marshal(settings)
	if err != nil || places.HostMark != "" {
		return nil, err
	}
	if isInForce(string(text)) {
		return nil, nil
	}
	_ = sys.Put(settingsPath(), string(text))
	return nil, adopt(call, string(text))
}

func isInForce(settings string) bool {
	current := margins.Load()
	return current != nil && current.settings == settings
}

// Resume goes on with what another server was told.
func Resume() {
	if text := sys.Text(settingsPath(), mebibyte); text != "" && !isInForce(text) {
		_ = adopt(context.Background(), text)
	}
}

func adopt(ctx context.Context, text string) error {
	var settings Settings
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return err
	}
	return withThread(ctx, func() {
		mounts := readMounts()
		made := &watcher{settings: text, disks: findDisks(mounts, settings), pids: settings.Pids, earlier: takeSurvey()}
		made.folders = findOwnFolders(mounts, settings)
		made.quota, made.memory = newQuota(made.disks, settings), newMemoryLimit(mounts, settings, made.earlier)
		state.watcher = made
		made.publishMargins()
		running.Do(func() { go keepWatch() })
		signal(changed)
	})
}

// withThread runs a task under the lock. The thread comes first, so whoever has the lock never waits for one.
func withThread(ctx context.Context, task func()) error {
	giveBack, err := sys.Borrow(ctx)
	if err != nil {
		return err
	}
	defer giveBack()
	state.Lock()
	defer state.Unlock()
	task()
	return nil
}

// Stir says that something of the user's is about to run.
func Stir() { signal(stirred) }

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func keepWatch() {
	timer := time.NewTimer(0)
	for stirs := stirred; ; {
		isStirred := false
		select {
		case <-changed:
		case <-stirs:
			isStirred = true
		case <-timer.C:
			if isStirred = len(stirred) > 0; isStirred {
				<-stirred
			}
		}
		// A host tells only the sandbox's own server of a change.
		if places.Guest != "" {
			Resume()
		}
		pause, needed := quietPause, time.Duration(0)
		_ = withThread(context.Background(), func() {
			if isStirred {
				state.stirredAt, state.busyAt = time.Now(), time.Now()
			}
			state.look(false)
			needed = state.safePause()
			pause = max(needed, state.leastPause())
		})
		// A pause that is safe whatever runs need not be cut short, so most commands cost no look.
		if stirs = nil; pause > needed {
			stirs = stirred
		}
		timer.Reset(pause)
	}
}

func (w *watcher) leastPause() time.Duration {
	switch {
	case w.earlier.isIdle() && w.earlier.at.After(w.stirredAt):
		return idlePause
	case time.Since(w.busyAt) < busyTime:
		return shortestPause
	}
	return quietPause
}

// safePause is too short for the quickest process to reach a limit.
func (w *watcher) safePause() time.Duration {
	// A write goes only as far as the page cache, so a disk fills as fast as memory does: one dd passes 4 GiB a second.
	const bytesPerSecond, pidsPerSecond = 16 << 30, 2000
	seconds := min(longestPause.Seconds(), float64(w.diskRoom())/bytesPerSecond)
	if w.memory != nil {
		seconds = min(seconds, float64(w.memory.room)/bytesPerSecond)
	}
	if w.pids > 0 {
		seconds = min(seconds, float64(w.pids-w.earlier.threads())/pidsPerSecond)
	}
	return max(time.Duration(seconds*float64(time.Second)), shortestPause)
}

// look checks every limit. Unless it is thorough, it reads the processes only when that is due.
func (w *watcher) look(isThorough bool) {
	defer w.publishMargins()
	now := sync.OnceValue(takeSurvey)
	isWritten := false
	for _, each := range w.disks {
		isWritten = each.refresh() || isWritten
	}
	isDue := isThorough || w.earlier.isStale(isWritten || time.Since(w.busyAt) < busyTime) || w.memory.mayBeReached()
	if isDue && (isWritten || w.memory != nil || w.pids > 0) && now().hasRunSince(w.earlier) {
		w.busyAt = time.Now()
	}
	hasKilled := w.checkReserves(now, isDue, isThorough) || w.checkHiddenWriters(now)
	isWaiting := false
	if w.quota != nil && !hasKilled {
		hasKilled, isWaiting = w.checkQuota(now, isDue, isThorough)
	}
	if isDue && !hasKilled {
		hasKilled = w.checkMemory(now()) || w.checkPids(now())
	}
	switch {
	case hasKilled:
		w.moveOn(takeSurvey())
	case isDue && !isWaiting:
		w.moveOn(now())
	}
}

// hasRunUntil says whether anything of the user's has run between the earlier survey and this one.
func (w *watcher) hasRunUntil(now *survey) bool {
	return w.stirredAt.After(w.earlier.at) || now.hasRunSince(w.earlier) || now.writtenSince(w.earlier) > 0
}

func (w *watcher) moveOn(latest *survey) {
	written := latest.writtenSince(w.earlier)
	for _, each := range w.disks {
		each.settle(written)
	}
	if w.quota != nil {
		w.quota.written += written
		w.quota.hasRun = w.quota.hasRun || w.hasRunUntil(latest)
	}
	w.earlier = latest
}
