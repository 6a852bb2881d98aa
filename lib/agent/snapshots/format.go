// Package snapshots turns a sandbox's files into chunks, and back. lib/state/README.md describes what is in them.
package snapshots

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"sandkeeper/agent/wire"
)

// The host checks an imported archive against the same limits.
const (
	mostDepth        = 1024
	mostEntries      = 5_000_000
	mostListingBytes = 16 << 20
	// A file is cut at each multiple of this, so that a write to one place changes one chunk.
	blockBytes = 1 << 20
)

// Part is one tree of a snapshot.
type Part struct {
	// Kind is "root" for how the container's own disk differs from its image, and "own" for the agent's state.
	// Any other is a whole folder.
	Kind   string
	Target string
}

// What an entry is.
const (
	// A folder that holds what is listed in it, and no more.
	isFolder = 'd'
	// A folder that also holds whatever is there already.
	isMerged   = 'm'
	isFile     = 'f'
	isSymlink  = 'l'
	isHardLink = 'h'
	// A FIFO or a socket.
	isSpecial = 'o'
	// The image's, as it is.
	isKept = 'k'
	// No part of the snapshot, such as a mount.
	isSkipped = 's'
	// The path in link is to be deleted.
	isRemoval = 'x'
)

type header struct {
	Kind                                 byte
	Depth, Mode                          uint16
	Uid, Gid                             uint32
	Seconds                              int64
	Nanoseconds                          uint32
	Size                                 int64
	NameBytes, LinkBytes, AttributeBytes uint32
}

const headerBytes = 45

type entry struct {
	header
	name string
	// link is a symlink's target, or a path from the top of the part.
	link       string
	attributes string
}

var order = binary.BigEndian

var errDamaged = errors.New("its contents are damaged")

func refusal(message string) error { return &wire.Failure{Code: "refused", Message: message} }

func (each *entry) appendTo(to []byte) []byte {
	to = order.AppendUint16(order.AppendUint16(append(to, each.Kind), each.Depth), each.Mode)
	to = order.AppendUint32(order.AppendUint32(to, each.Uid), each.Gid)
	to = order.AppendUint32(order.AppendUint64(to, uint64(each.Seconds)), each.Nanoseconds)
	to = order.AppendUint64(to, uint64(each.Size))
	for _, text := range [...]string{each.name, each.link, each.attributes} {
		to = order.AppendUint32(to, uint32(len(text)))
	}
	return append(append(append(to, each.name...), each.link...), each.attributes...)
}

func decodeEntry(listing []byte) (each entry, rest []byte, err error) {
	if len(listing) < headerBytes {
		return each, nil, errDamaged
	}
	each.header = header{
		listing[0], order.Uint16(listing[1:]), order.Uint16(listing[3:]), order.Uint32(listing[5:]), order.Uint32(listing[9:]),
		int64(order.Uint64(listing[13:])), order.Uint32(listing[21:]), int64(order.Uint64(listing[25:])),
		order.Uint32(listing[33:]), order.Uint32(listing[37:]), order.Uint32(listing[41:]),
	}
	rest = listing[headerBytes:]
	if int(each.NameBytes)+int(each.LinkBytes)+int(each.AttributeBytes) > len(rest) || each.Size < 0 || each.Depth > mostDepth {
		return each, nil, errDamaged
	}
	each.name, rest = string(rest[:each.NameBytes]), rest[each.NameBytes:]
	each.link, rest = string(rest[:each.LinkBytes]), rest[each.LinkBytes:]
	each.attributes, rest = string(rest[:each.AttributeBytes]), rest[each.AttributeBytes:]
	return each, rest, nil
}

// readPart visits each entry, parents first. `visit` must take a file's contents from the stream, with readRuns.
func readPart(from io.Reader, visit func(*entry) error) error {
	var listing []byte
	for size := make([]byte, 4); ; {
		if _, err := io.ReadFull(from, size); err != nil || order.Uint32(size) == 0 {
			return err
		}
		count := int(order.Uint32(size))
		if count > mostListingBytes {
			return errDamaged
		}
		listing = slices.Grow(listing[:0], count)[:count]
		if _, err := io.ReadFull(from, listing); err != nil {
			return err
		}
		for rest := listing; len(rest) > 0; {
			each, after, err := decodeEntry(rest)
			if err == nil {
				err = visit(&each)
			}
			if err != nil {
				return err
			}
			rest = after
		}
	}
}

// A file's contents are runs: the length of a hole (8), that of the bytes after it (4), and those bytes.
const runHeaderBytes = 12

func readRuns(from io.Reader, size int64, buffer []byte, write func(bytes []byte, offset int64) error) error {
	for offset := int64(0); offset < size; {
		if _, err := io.ReadFull(from, buffer[:runHeaderBytes]); err != nil {
			return err
		}
		hole, count := int64(order.Uint64(buffer)), int64(order.Uint32(buffer[8:]))
		if hole < 0 || count > blockBytes || hole > size-offset-count || hole+count == 0 {
			return errDamaged
		}
		if _, err := io.ReadFull(from, buffer[:count]); err != nil {
			return err
		}
		if err := write(buffer[:count], offset+hole); err != nil {
			return err
		}
		offset += hole + count
	}
	return nil
}

func discard([]byte, int64) error { return nil }
