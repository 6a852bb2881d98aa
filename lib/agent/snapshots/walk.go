package snapshots

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
)

// found is an entry as the walk has it: without a symlink's target or any attributes, which cost more calls.
type found struct {
	entry
	in      *folder
	inode   uint64
	changed syscall.Timespec
}

type totals struct {
	Entries int64 `json:"entries"`
	// Bytes is about what it takes on a disk.
	Bytes int64 `json:"bytes"`
	// Installs are the files of a root part that someone may miss, and Unread those that the sandbox's user may not read.
	Installs int64 `json:"installs"`
	Unread   int64 `json:"unread"`
}

// walk lists one part.
type walk struct {
	Part
	totals
	top     *folder
	mounts  paths
	visit   func(*found) error
	excuse  func(error) error
	isMerge bool
	// since: what has not changed from then on is the image's. The kernel sets that time at every write, and no user can set it back.
	since int64
	// On an overlay, a change shows in every folder on the way to it.
	isOverlay  bool
	firstNames map[[2]uint64]string
}

func (w *walk) run() error {
	w.firstNames, w.isOverlay = map[[2]uint64]string{}, w.top.isOn(overlayMagic)
	return w.add(w.top, ".", 0, true)
}

func (w *walk) isLeftOut(in *folder, name, path string, depth int) bool {
	return depth > 0 && w.mounts[path] || isStandIn(in, name) || w.Kind == "root" && isNotOfRoot(strings.TrimPrefix(path, w.top.path)) ||
		w.Kind == "own" && depth == 1 && !isOwnState(in.path, name)
}

// add is told whether the folder's listing is to be complete.
func (w *walk) add(in *folder, name string, depth int, listsAll bool) error {
	path := in.pathOf(name)
	each := &found{in: in, entry: entry{name: name, header: header{Kind: isSkipped, Depth: uint16(depth)}}}
	skip := func() error {
		if !listsAll || w.Kind == "own" {
			return nil
		}
		return w.emit(&found{in: in, entry: entry{name: name, header: header{Kind: isSkipped, Depth: uint16(depth)}}})
	}
	if depth > mostDepth {
		return refusal(fmt.Sprintf("its folders are more than %d deep", mostDepth))
	}
	if w.isLeftOut(in, name, path, depth) {
		return skip()
	}
	unreadable := func(err error) error {
		if w.Kind != "root" || !errors.Is(err, fs.ErrPermission) {
			return w.excuse(err)
		}
		return skip()
	}
	var stat syscall.Stat_t
	if err := in.stat(name, &stat); err != nil {
		return unreadable(err)
	}
	each.Mode, each.Uid, each.Gid = uint16(stat.Mode), stat.Uid, stat.Gid
	each.Seconds, each.Nanoseconds = stat.Mtim.Sec, uint32(stat.Mtim.Nsec)
	each.inode, each.changed = stat.Ino, stat.Ctim
	kind, isImages := kindOf(&stat), w.Kind == "root" && depth > 0 && stat.Ctim.Nano() < w.since
	if kind == syscall.S_IFREG {
		each.Size = stat.Size
	}
	switch {
	case kind == syscall.S_IFCHR || kind == syscall.S_IFBLK:
		return skip()
	case kind == syscall.S_IFDIR && !(isImages && w.isOverlay):
		inside, err := in.enter(name)
		if err != nil {
			return unreadable(err)
		}
		defer inside.release()
		if each.Kind = isFolder; isImages || w.isMerge {
			each.Kind = isMerged
		}
		return w.addFolder(each, inside)
	case isImages && !listsAll:
		return nil
	case isImages:
		each.Kind = isKept
		return w.emit(each)
	case w.Kind == "root" && kind == syscall.S_IFREG && !isPrivileged() && !in.mayRead(name):
		w.Unread++
		return skip()
	}
	if w.Kind == "root" && !isRoutine(strings.TrimPrefix(path, w.top.path)) {
		w.Installs++
	}
	w.classify(each, &stat, path)
	return w.emit(each)
}

func (in *folder) mayRead(name string) bool {
	fd, err := syscall.Openat(in.fd, name, openFlags, 0)
	if err == nil {
		syscall.Close(fd)
	}
	return err != syscall.EACCES
}

func (w *walk) classify(each *found, stat *syscall.Stat_t, path string) {
	if file := [2]uint64{stat.Dev, stat.Ino}; stat.Nlink > 1 {
		if first, isKnown := w.firstNames[file]; isKnown {
			each.Kind, each.link, each.Size = isHardLink, first, 0
			return
		}
		w.firstNames[file] = path[len(w.top.path)+1:]
	}
	switch w.Bytes += min(stat.Blocks*512, stat.Size); kindOf(stat) {
	case syscall.S_IFREG:
		each.Kind = isFile
	case syscall.S_IFLNK:
		each.Kind = isSymlink
	default:
		each.Kind = isSpecial
	}
}

func (w *walk) addFolder(each *found, inside *folder) error {
	names, err := inside.names()
	if err != nil {
		return w.excuse(err)
	}
	if err := w.emit(each); err != nil {
		return err
	}
	for _, name := range names {
		if err := w.add(inside, name, int(each.Depth)+1, each.Kind == isFolder); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) emit(each *found) error {
	if w.Entries++; w.Entries > mostEntries {
		return refusal(fmt.Sprintf("%s has more than %d files", w.Target, mostEntries))
	}
	return w.visit(each)
}
