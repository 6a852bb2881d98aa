package guard

import (
	"slices"
	"time"

	"sandkeeper/agent/proc"
)

// The writes of a process that has changed its user can't be read. So while a reserve is being taken and there is such
// a process, the files on that disk are counted, to tell whether it is the cause.
type census struct {
	// free is the most that the disk has had since the last count, which was not to be repeated before nextAt.
	free   int64
	nextAt time.Time
	// least is the smallest count so far, and then what the processes had done by it. It is nil before the first.
	least int64
	then  *survey
}

// checkHiddenWriters says whether it has stopped any.
func (w *watcher) checkHiddenWriters(now func() *survey) bool {
	for _, each := range w.disks {
		if writers := each.hiddenWriters(w.folders, now); len(writers) > 0 {
			w.stopForReserve(writers)
			return true
		}
	}
	return false
}

func (d *disk) hiddenWriters(folders *ownFolders, now func() *survey) []proc.Process {
	slack := slackOf(d.reserve)
	if d.free >= d.reserve {
		return nil
	}
	if d.census == nil {
		d.census = &census{free: d.free + d.fell}
	}
	c := d.census
	if c.free = max(c.free, d.free); c.free-d.free <= slack || time.Now().Before(c.nextAt) {
		return nil
	}
	before := now()
	if c.free = d.free; len(before.stoppableHidden(before.users())) == 0 {
		c.then = nil
		return nil
	}
	began := time.Now()
	bytes, isOutrun := d.countFiles(folders)
	c.nextAt = time.Now().Add(time.Since(began))
	if c.then == nil || bytes < c.least && !isOutrun {
		c.least, c.then = bytes, before
	}
	if !isOutrun && bytes-c.least <= slack {
		return nil
	}
	latest := takeSurvey()
	return latest.stoppableHidden(latest.activeSince(c.then))
}

func (s *survey) stoppableHidden(processes []proc.Process) []proc.Process {
	return slices.DeleteFunc(processes, func(process proc.Process) bool { return !s.isHidden(process) || !proc.MaySignal(process.Pid) })
}

// countFiles includes the user's mounts, which may be of any size. So it gives up before the disk is full.
func (d *disk) countFiles(folders *ownFolders) (bytes int64, isOutrun bool) {
	found := &usage{since: time.Now(), linked: map[[2]uint64]bool{}, mustEnd: func() bool {
		free, _, ok := spaceOn(d.path)
		return ok && d.free-free > max(d.free/2, slackOf(d.reserve))
	}}
	for _, folder := range d.folders {
		if folder == "/" {
			found.addFolder(folders, "", folders.createdAt)
		} else {
			found.addFolder(folders, folder, time.Time{})
		}
	}
	return found.all, found.hasEnded
}
