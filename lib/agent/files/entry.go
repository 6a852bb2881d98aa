package files

import (
	"encoding/binary"
	"io"
	"os"
	"syscall"
	"time"
)

// entry is one thing in a tree or a listing. lib/link/files/entry.ts describes how it travels.
type entry struct {
	mode  uint32
	mtime time.Time
	size  int64
	// Empty for the tree itself, and otherwise with a slash at its start.
	path string
	// What a symbolic link leads to, or the path of a file's first name.
	link string
}

type heading struct {
	Mode                 uint32
	MtimeMs, Size        int64
	PathBytes, LinkBytes uint16
}

func entryOf(path string, info os.FileInfo) entry {
	return entry{mode: factsOf(info).Mode, mtime: info.ModTime(), size: info.Size(), path: path}
}

func (e entry) is(kind uint32) bool { return e.mode&syscall.S_IFMT == kind }

func (e entry) writeTo(to io.Writer) error {
	bytes, _ := binary.Append(nil, binary.BigEndian, heading{e.mode, e.mtime.UnixMilli(), e.size, uint16(len(e.path)), uint16(len(e.link))})
	_, err := to.Write(append(append(bytes, e.path...), e.link...))
	return err
}

// readEntry gives io.EOF only between two entries.
func readEntry(from io.Reader) (entry, error) {
	var head heading
	if err := binary.Read(from, binary.BigEndian, &head); err != nil {
		return entry{}, err
	}
	names := make([]byte, int(head.PathBytes)+int(head.LinkBytes))
	_, err := io.ReadFull(from, names)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return entry{head.Mode, time.UnixMilli(head.MtimeMs), head.Size, string(names[:head.PathBytes]), string(names[head.PathBytes:])}, err
}
