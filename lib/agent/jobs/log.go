package jobs

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sandkeeper/agent/sys"
)

// A log is the last two of a run of files, each named for the offset of its first byte.
const (
	segmentPrefix = "log."
	segmentBytes  = 512 << 10
	// Of what is read at once. It is several times what a log holds.
	maxLogBytes = 8 << 20
)

type segment struct {
	start, size int64
	file        *os.File
}

// log keeps its files open, so that nothing is lost if a command deletes them.
type log struct {
	id       record
	segments []segment
}

func (id record) segmentPath(start int64) string {
	return id.path(segmentPrefix + strconv.FormatInt(start, 10))
}

func (id record) segmentStarts() (starts []int64) {
	for _, name := range sys.Names(id.path("")) {
		if offset, isSegment := strings.CutPrefix(name, segmentPrefix); isSegment {
			if start, err := strconv.ParseInt(offset, 10, 64); err == nil {
				starts = append(starts, start)
			}
		}
	}
	slices.Sort(starts)
	return starts
}

func (kept *log) open(start int64) (opened segment, err error) {
	path := kept.id.segmentPath(start)
	sys.Briefly(func() {
		if opened.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o644); err == nil {
			opened.size, err = opened.file.Seek(0, 2)
		}
	})
	opened.start = start
	return opened, err
}

// openLog goes on where an earlier agent stopped.
func openLog(id record) *log {
	kept := &log{id: id}
	for _, start := range id.segmentStarts() {
		if opened, err := kept.open(start); err == nil {
			kept.segments = append(kept.segments, opened)
		}
	}
	return kept
}

func (kept *log) needsSegment() bool {
	return len(kept.segments) == 0 || kept.segments[len(kept.segments)-1].size >= segmentBytes
}

// add drops what the disk has no room for: the job must still be able to write.
func (kept *log) add(bytes []byte) {
	if kept.needsSegment() {
		var start int64
		for _, each := range kept.segments {
			start = each.start + each.size
		}
		opened, err := kept.open(start)
		if err != nil {
			return
		}
		if kept.segments = append(kept.segments, opened); len(kept.segments) > 2 {
			kept.segments[0].file.Close()
			sys.Remove(kept.id.segmentPath(kept.segments[0].start))
			kept.segments = kept.segments[1:]
		}
	}
	last := &kept.segments[len(kept.segments)-1]
	sys.Briefly(func() {
		count, _ := last.file.Write(bytes)
		last.size += int64(count)
	})
}

// restore writes the files again.
func (kept *log) restore() {
	for index, each := range kept.segments {
		text, _ := sys.TextAt(each.file, 0, maxLogBytes)
		if sys.Put(kept.id.segmentPath(each.start), text) != nil {
			continue
		}
		if opened, err := kept.open(each.start); err == nil {
			each.file.Close()
			kept.segments[index] = opened
		}
	}
}

func (kept *log) close() {
	for _, each := range kept.segments {
		each.file.Close()
	}
	kept.segments = nil
}

// readLog gives what the log has from the offset on, and where that starts. It leaves no gap if the log rotates meanwhile.
func (id record) readLog(offset int64) (text string, start int64) {
	start = offset
	for _, first := range id.segmentStarts() {
		if text == "" {
			start = max(start, first)
		}
		end := start + int64(len(text))
		if first > end || len(text) > maxLogBytes {
			break
		}
		whole := sys.Text(id.segmentPath(first), maxLogBytes)
		text += whole[min(end-first, int64(len(whole))):]
	}
	return text, start
}
