package snapshots

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"os"
	"path"
	"slices"
	"syscall"
)

// A part is a series of groups: a listing of some entries, and then the contents of its files. Small files share a chunk.
// Where a group or such a chunk ends depends only on the names and sizes there, so a change moves no later boundary.
const (
	usualGroup = 256
	mostGroup  = 1024
	// A file of this size has chunks of its own. It is also the usual size of a shared one.
	aloneBytes = 256 << 10
)

// See lseek(2).
const (
	seekData = 3
	seekHole = 4
)

var errChanged = errors.New("it changed as it was read")

// cutter makes chunks of what a walk finds.
type cutter struct {
	context.Context
	*sender
	memo   *memo
	excuse func(error) error
	// realm sets apart what is remembered of different filesystems.
	realm  string
	group  []*found
	buffer []byte
}

func dieOf(each *found) uint32 {
	sum := crc32.ChecksumIEEE([]byte(path.Base(each.in.path) + "/" + each.name))
	// Similar names have similar sums.
	sum = (sum ^ sum>>16) * 0x45d9f3b
	return sum ^ sum>>16
}

func (c *cutter) add(each *found) error {
	each.in.keep()
	if c.group = append(c.group, each); len(c.group) < mostGroup && (dieOf(each)>>20)%usualGroup != 0 {
		return nil
	}
	return c.endGroup()
}

func (c *cutter) dropGroup() {
	for _, each := range c.group {
		each.in.release()
	}
	c.group = c.group[:0]
}

func (c *cutter) endGroup() error {
	defer c.dropGroup()
	if len(c.group) == 0 {
		return nil
	}
	if err := c.send("listing", c.group, c.listing); err != nil {
		return err
	}
	var files []*found
	var bytes int64
	flush := func() (err error) {
		if len(files) > 0 {
			err = c.send("contents", files, c.contents)
		}
		files, bytes = files[:0], 0
		return err
	}
	for _, each := range c.group {
		if each.Kind != isFile || each.Size == 0 {
			continue
		}
		var err error
		if each.Size >= aloneBytes {
			err = flush()
		}
		files, bytes = append(files, each), bytes+each.Size
		if int64(dieOf(each)%aloneBytes) < each.Size || bytes >= blockBytes {
			err = cmp.Or(err, flush())
		}
		if err != nil {
			return err
		}
	}
	return flush()
}

// endPart writes the empty listing that ends it.
func (c *cutter) endPart() error {
	if err := c.endGroup(); err != nil {
		return err
	}
	name, err := c.chunk(make([]byte, 4))
	return cmp.Or(err, c.refer([]hash{name}))
}

func (c *cutter) send(use string, entries []*found, read func([]*found) ([]hash, error)) error {
	if err := c.Err(); err != nil {
		return err
	}
	identity, isSettled := c.memo.identify(c.realm+use, entries)
	chunks, isKnown := c.memo.current[identity]
	if !isKnown {
		chunks, isKnown = c.memo.earlier[identity]
	}
	if !isKnown || !c.knowsAll(chunks) {
		var err error
		if chunks, err = read(entries); err != nil {
			return c.excuse(err)
		}
	}
	if isSettled {
		c.memo.current[identity] = chunks
	}
	return c.refer(chunks)
}

func (c *cutter) listing(entries []*found) (chunks []hash, err error) {
	c.buffer = append(c.buffer[:0], 0, 0, 0, 0)
	for _, each := range entries {
		whole := each.entry
		switch each.Kind {
		case isSymlink:
			if whole.link, err = os.Readlink(each.in.shortPathOf(each.name)); err != nil {
				return nil, each.in.failure("read", each.name, err)
			}
		case isFile, isFolder, isMerged:
			whole.attributes = readAttributes(each.in.shortPathOf(each.name))
		}
		if c.buffer = whole.appendTo(c.buffer); len(c.buffer) > mostListingBytes {
			return nil, refusal("the extended attributes in " + each.in.path + " are too large")
		}
	}
	order.PutUint32(c.buffer, uint32(len(c.buffer)-4))
	for piece := range slices.Chunk(c.buffer, blockBytes) {
		name, err := c.chunk(piece)
		if chunks = append(chunks, name); err != nil {
			return nil, err
		}
	}
	return chunks, nil
}

func (c *cutter) contents(files []*found) (chunks []hash, err error) {
	c.buffer = c.buffer[:0]
	cut := func() error {
		if len(c.buffer) == 0 {
			return nil
		}
		name, err := c.chunk(c.buffer)
		chunks, c.buffer = append(chunks, name), c.buffer[:0]
		return cmp.Or(err, c.Err())
	}
	for _, each := range files {
		if err := c.appendRuns(each, cut); err != nil {
			return nil, err
		}
	}
	err = cut()
	return chunks, err
}

// appendRuns cuts before each block but the first.
func (c *cutter) appendRuns(each *found, cut func() error) error {
	fd, err := syscall.Openat(each.in.fd, each.name, openFlags, 0)
	if err != nil {
		return each.in.failure("open", each.name, err)
	}
	defer syscall.Close(fd)
	for offset, block := int64(0), int64(0); offset < each.Size; {
		start, end := nextData(fd, offset, each.Size)
		if end = min(end, start/blockBytes*blockBytes+blockBytes); start/blockBytes != block {
			if block, err = start/blockBytes, cut(); err != nil {
				return err
			}
		}
		c.buffer = order.AppendUint32(order.AppendUint64(c.buffer, uint64(start-offset)), uint32(end-start))
		c.buffer = slices.Grow(c.buffer, int(end-start))
		for offset = start; offset < end; {
			count, err := syscall.Pread(fd, c.buffer[len(c.buffer):][:end-offset], offset)
			if count <= 0 {
				return each.in.failure("read", each.name, cmp.Or(err, errChanged))
			}
			c.buffer, offset = c.buffer[:len(c.buffer)+count], offset+int64(count)
		}
	}
	return nil
}

func nextData(fd int, offset, size int64) (start, end int64) {
	start, err := syscall.Seek(fd, offset, seekData)
	if err == syscall.ENXIO || start >= size {
		return size, size
	} else if err != nil {
		// The filesystem knows nothing of holes.
		return offset, size
	}
	if end, err = syscall.Seek(fd, start, seekHole); err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}
