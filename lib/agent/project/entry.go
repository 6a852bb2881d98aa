// Package project keeps the baseline of a project's copy, and tells how the workspace differs from it. It needs no git.
// Each call gets the workspace and the baseline's folder. What counts as a change is the host's to decide.
package project

import (
	"encoding/binary"
	"io"
	"syscall"
)

// The modes that git knows. 0 is nothing.
const (
	plainMode   = syscall.S_IFREG | 0o644
	programMode = syscall.S_IFREG | 0o755
	linkMode    = syscall.S_IFLNK
	folderMode  = syscall.S_IFDIR
)

// Where a path is meant, or was found.
const (
	inWork = "work"
	inBase = "base"
	inBoth = "both"
)

const headingBytes = 24

// entry travels as lib/link/files/entry.ts says, with a note in place of the link. A link's target is its contents.
type entry struct {
	mode uint32
	time int64
	size int64
	// With a slash at its start.
	path string
	note string
}

func modeOf(stat *syscall.Stat_t) uint32 {
	switch kind := stat.Mode & syscall.S_IFMT; {
	case kind == syscall.S_IFREG && stat.Mode&0o100 != 0:
		return programMode
	case kind == syscall.S_IFREG:
		return plainMode
	case kind == linkMode || kind == folderMode:
		return kind
	}
	return 0
}

func (e entry) appendTo(bytes []byte) []byte {
	order := binary.BigEndian
	bytes = order.AppendUint64(order.AppendUint64(order.AppendUint32(bytes, e.mode), uint64(e.time)), uint64(e.size))
	bytes = order.AppendUint16(order.AppendUint16(bytes, uint16(len(e.path))), uint16(len(e.note)))
	return append(append(bytes, e.path...), e.note...)
}

func (e entry) writeTo(to io.Writer) error {
	_, err := to.Write(e.appendTo(nil))
	return err
}

func parseHeading(head []byte) (e entry, pathBytes, noteBytes int) {
	order := binary.BigEndian
	e = entry{mode: order.Uint32(head), time: int64(order.Uint64(head[4:])), size: int64(order.Uint64(head[12:]))}
	return e, int(order.Uint16(head[20:])), int(order.Uint16(head[22:]))
}

// eachEntry reads to the end. The visitor takes an entry's contents, if it has any.
func eachEntry(from io.Reader, visit func(entry) error) error {
	head := make([]byte, headingBytes)
	for {
		if _, err := io.ReadFull(from, head); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		e, pathBytes, noteBytes := parseHeading(head)
		names := make([]byte, pathBytes+noteBytes)
		if _, err := io.ReadFull(from, names); err != nil {
			return io.ErrUnexpectedEOF
		}
		e.path, e.note = string(names[:pathBytes]), string(names[pathBytes:])
		if err := visit(e); err != nil {
			return err
		}
	}
}
