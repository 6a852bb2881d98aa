package guard

import (
	"time"
)

// quota is diskMb. Only a walk tells what the sandbox's files take, so there is one only when they may take too much.
type quota struct {
	limit int64
	// ceiling is the limit; or a little over what is used, while that is more.
	ceiling int64
	// used is what the last walk found, and -1 before the first.
	used int64
	// moved is how far the disks' free space has fallen since, and written what the sandbox had written by the earlier survey.
	moved, written int64
	// hasRun: something of the user's had run by then.
	hasRun   bool
	walkedAt time.Time
	walkTook time.Duration
}

func newQuota(disks []*disk, settings Settings) *quota {
	if settings.DiskMb == 0 {
		return nil
	}
	made := &quota{limit: settings.DiskMb * mebibyte}
	made.ceiling = made.limit
	// While the disks hold less than the limit in all, no walk is needed.
	for _, each := range disks {
		made.used += each.size - each.free
	}
	if made.used > made.limit/2 {
		made.used = -1
	}
	return made
}

func (q *quota) room() int64 {
	return max(q.ceiling-max(q.used, 0)-max(q.moved, q.written), noticeableFall)
}

// needsWalk says that free space alone would have to show what a command did, and others on the disk can hide that.
// It is so for a deletion that brings the sandbox back under its limit, and for any write where the kernel counts none.
func (w *watcher) needsWalk() bool {
	const quicklyWritten = 1 << 30
	q := w.quota
	return q != nil && q.walkTook < quietPause && (q.ceiling > q.limit || !w.earlier.knowsDisks && q.room() < quicklyWritten)
}

func (q *quota) walk(folders *ownFolders) {
	began := time.Now()
	q.used, q.moved, q.written = measureFiles(folders, began).all, 0, 0
	q.hasRun, q.walkedAt, q.walkTook = false, time.Now(), time.Since(began)
}

// forgive lets commands that read or delete work in a sandbox that is over its limit.
func (q *quota) forgive() {
	if q.ceiling = q.limit; q.used > q.limit-slackOf(q.limit) {
		q.ceiling = max(q.used, q.limit) + slackOf(q.limit)
	}
}

// checkQuota says whether it has stopped the writers, and whether it is putting off a walk that is due.
func (w *watcher) checkQuota(now func() *survey, mayRead, isThorough bool) (hasKilled, isWaiting bool) {
	q := w.quota
	if q.used < 0 {
		q.walk(w.folders)
		q.forgive()
		return false, false
	}
	var moved int64
	for _, each := range w.disks {
		if moved = max(moved, each.fell); q.ceiling > q.limit {
			moved = max(moved, each.rose)
		}
	}
	q.moved += moved
	room := q.ceiling - q.used
	isBlind := isThorough && w.needsWalk()
	if q.moved <= room && !mayRead {
		return false, false
	}
	fresh := now().writtenSince(w.earlier)
	if max(q.moved, q.written+fresh) <= room && !isBlind {
		return false, false
	}
	if !q.hasRun && !isThorough && !w.hasRunUntil(now()) {
		q.moved = 0
		return false, false
	}
	// Walks take at most half of the time, and a tenth if it may all be the doing of others on the disk.
	rest := q.walkTook
	if q.written+fresh <= room {
		rest *= 10
	}
	if time.Since(q.walkedAt) < rest && (!isThorough || q.walkTook > quietPause && q.written+fresh <= room) {
		return false, true
	}
	q.walk(w.folders)
	if q.used <= q.ceiling {
		before := q.ceiling
		q.forgive()
		// The next survey counts these again.
		q.ceiling, q.written = min(q.ceiling, before), -fresh
		return false, false
	}
	noteHit(quotaHit)
	latest := takeSurvey()
	endCommands(writersOf(q.used-q.ceiling, latest, w.earlier, latest.diskWrites))
	q.walk(w.folders)
	q.forgive()
	q.written = -latest.writtenSince(w.earlier)
	for _, each := range w.disks {
		each.refresh()
	}
	return true, false
}
