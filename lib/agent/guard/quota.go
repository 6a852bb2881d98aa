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
	hasRun bool
	// isOwed: a look has found reason for a walk since the last, and has made none.
	isOwed   bool
	walkedAt time.Time
	walkTook time.Duration
}

func newQuota(disks []*disk, settings Settings) *quota {
	if settings.DiskMb == 0 {
		return nil
	}
	made := &quota{limit: settings.DiskMb * mebibyte, walkedAt: time.Now()}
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

// needsWalk says that the end of a command can't go by free space. A look may have seen it fall already. And others on the
// disk can hide a deletion that brings the sandbox back under its limit, or any write where the kernel counts none.
func (w *watcher) needsWalk() bool {
	const quicklyWritten = 1 << 30
	q := w.quota
	return q != nil && q.walkTook < quietPause && (q.isOwed || q.ceiling > q.limit || !w.earlier.knowsDisks && q.room() < quicklyWritten)
}

// walk gives how much of what is used is in large files made since the last walk, or since the quota was set.
func (q *quota) walk(folders *ownFolders) (recent int64) {
	began := time.Now()
	found := measureFiles(folders, q.walkedAt)
	q.used, q.moved, q.written = found.all, 0, 0
	q.hasRun, q.isOwed, q.walkedAt, q.walkTook = false, false, time.Now(), time.Since(began)
	return found.recent
}

// walkFirst forgives what was there before. Commands run beside it, and what they have made counts as new.
func (q *quota) walkFirst(folders *ownFolders) {
	recent := q.walk(folders)
	q.used, q.moved = q.used-recent, recent
	q.forgive()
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
		q.walkFirst(w.folders)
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
	q.isOwed = true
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
