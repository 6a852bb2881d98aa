package guard

import (
	"cmp"
	"math"
	"slices"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

const (
	mostReserve = 2 << 30
	// Past a limit, a command may still write this much, as git does to show a status.
	leastSlack = mebibyte
	mostSlack  = 16 * mebibyte
	// Less than this between two looks is the machine's background noise.
	noticeableFall = 256 << 10
)

// ReserveOf is what a sandbox must leave of a disk of this size.
func ReserveOf(size int64) int64 { return min(mostReserve, size/20) }

func slackOf(limit int64) int64 { return min(max(limit/64, leastSlack), mostSlack) }

func spaceOn(path string) (free, size int64, ok bool) {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil {
		return 0, 0, false
	}
	unit := cmp.Or(stat.Frsize, stat.Bsize)
	return int64(stat.Bavail) * unit, int64(stat.Blocks) * unit, stat.Blocks > 0
}

// disk is a filesystem that the sandbox can write, and that others may be writing too.
type disk struct {
	path string
	// folders are the mounts on it that can be written.
	folders             []string
	size, free, reserve int64
	// fell and rose are since the look before.
	fell, rose int64
	// lost is how much of the reserve has gone since the watcher's earlier survey, whoever took it.
	lost int64
	// taken is how much of it the sandbox had taken by then, since it was last stopped.
	taken int64
	// census is set while the reserve is being taken.
	census *census
	// unexplained lasts until the sandbox's files have been searched for it.
	unexplained claim
}

func findDisks(mounts []mount, settings Settings) (disks []*disk) {
	byDevice := map[string]*disk{}
	for _, each := range mounts {
		if !each.isWritable || each.isKernels() || each.isOwnMemory() || !sys.IsKind(each.target, syscall.S_IFDIR) {
			continue
		}
		if known := byDevice[each.device]; known != nil {
			known.folders = append(known.folders, each.target)
			continue
		}
		free, size, ok := spaceOn(each.target)
		if !ok {
			continue
		}
		found := &disk{path: each.target, folders: []string{each.target}, size: size, free: free}
		// Under a hard quota, the size that shows is the quota's, and all of it is the sandbox's.
		isQuota := each.target == "/" && size == settings.DiskMb*mebibyte
		if settings.KeepsReserve && each.kind != "tmpfs" && !isQuota {
			found.reserve = ReserveOf(size)
		}
		if found.reserve > 0 || settings.DiskMb > 0 {
			byDevice[each.device], disks = found, append(disks, found)
		}
	}
	return disks
}

// refresh says whether someone is writing there.
func (d *disk) refresh() bool {
	free, _, ok := spaceOn(d.path)
	if !ok {
		free = d.free
	}
	d.fell, d.rose = max(d.free-free, 0), max(free-d.free, 0)
	d.lost += max(d.reserve-free, 0) - max(d.reserve-d.free, 0)
	if d.free = free; free >= d.reserve {
		d.startAfresh()
	}
	return d.fell >= noticeableFall
}

// startAfresh is for when the reserve is whole, or the sandbox has been stopped.
func (d *disk) startAfresh() { d.taken, d.lost, d.census, d.unexplained = 0, 0, nil, claim{} }

// settle blames the sandbox for no more of the loss than it has written.
func (d *disk) settle(written int64) { d.taken, d.lost = max(d.taken+min(d.lost, written), 0), 0 }

func (d *disk) room() int64 {
	if d.reserve == 0 {
		return math.MaxInt64
	}
	return max(d.free-d.reserve, 0) + max(slackOf(d.reserve)-d.taken-max(d.lost, 0), noticeableFall)
}

// isOverdrawn says whether the sandbox has taken too much of the reserve, if this much more is its own.
func (d *disk) isOverdrawn(own int64) bool {
	// On a full disk, any write is one too many.
	return d.taken+own > slackOf(d.reserve) || d.free <= 0 && own >= noticeableFall
}

// checkReserves says whether it has stopped the sandbox's writers.
func (w *watcher) checkReserves(now func() *survey, mayRead, isThorough bool) bool {
	for _, each := range w.disks {
		var own int64
		if each.lost > 0 && each.isOverdrawn(each.lost) {
			if own = min(each.lost, now().writtenSince(w.earlier)); own < each.lost/2 {
				each.unexplained = claim{max(each.unexplained.bytes, each.lost), cmp.Or(each.unexplained.since, w.earlier.at)}
			}
		}
		// Between the ends of commands, searches take at most a tenth of the time.
		isDue := (mayRead || each.lost > 0) && time.Since(w.searchedAt) >= 10*w.searchTook
		if each.unexplained.bytes > 0 && (isThorough && w.needsSearch() || isDue && w.hasRunUntil(now())) {
			own = max(own, w.searchFor(each.unexplained))
			each.unexplained = claim{}
		}
		if own > 0 && each.isOverdrawn(own) {
			w.stopForReserve(writersOf(own, now(), w.earlier, now().diskWrites))
			return true
		}
	}
	return false
}

func (w *watcher) stopForReserve(writers []proc.Process) {
	noteHit(reserveHit)
	endCommands(writers)
	for _, each := range w.disks {
		each.refresh()
		each.startAfresh()
	}
}

// claim is a loss of reserve that no write explains. A process that claims space, as fallocate does, shows only in its files.
type claim struct {
	bytes int64
	since time.Time
}

// needsSearch says that a look has left a claim open, which the end of a command can settle quickly.
func (w *watcher) needsSearch() bool {
	return w.searchTook < quietPause && slices.ContainsFunc(w.disks, func(each *disk) bool { return each.unexplained.bytes > 0 })
}

// searchFor gives how much of a claim may be the sandbox's.
func (w *watcher) searchFor(open claim) int64 {
	began := time.Now()
	found := measureFiles(w.folders, open.since)
	w.searchedAt, w.searchTook = time.Now(), time.Since(began)
	return min(open.bytes, found.recent)
}
