// Package wire is the agent's end of the protocol in lib/agent/README.md.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"

	"sandkeeper/agent/sys"
)

type kind byte

const (
	kindOpen kind = iota + 1
	kindData
	kindErrors
	kindEnd
	kindCredit
	kindNote
	kindStop
	kindDrop
	kindResult
)

const (
	headerBytes  = 9
	maxDataBytes = sys.BufferBytes
	// A command of 4 MiB and its variables, with every character escaped.
	maxRequestBytes = 48 << 20
	maxReplyBytes   = 1 << 20
	// How far each stream's writer may be ahead of its reader.
	windowBytes = 1 << 20
	// The window that a narrow call starts with.
	narrowBytes = 128 << 10
	// What the smallest frame counts as, so that a window also bounds the number of frames.
	leastCost = 1 << 10
)

type frame struct {
	kind    kind
	call    uint32
	payload []byte
}

func costOf(bytes []byte) int { return max(len(bytes), leastCost) }

func header(kind kind, call uint32, length int) []byte {
	bytes := binary.BigEndian.AppendUint32(make([]byte, 0, headerBytes), uint32(length))
	return binary.BigEndian.AppendUint32(append(bytes, byte(kind)), call)
}

// fits says whether a host may send such a frame.
func fits(kind kind, length uint32) bool {
	switch kind {
	case kindOpen:
		return length <= maxRequestBytes
	case kindData:
		return length > 0 && length <= maxDataBytes
	case kindCredit:
		return length == 5
	case kindEnd, kindStop, kindDrop:
		return length == 0
	}
	return false
}

func readFrame(from io.Reader) (frame, error) {
	var head [headerBytes]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return frame{}, err
	}
	length := binary.BigEndian.Uint32(head[:])
	read := frame{kind: kind(head[4]), call: binary.BigEndian.Uint32(head[5:])}
	if !fits(read.kind, length) {
		return frame{}, fmt.Errorf("a frame of kind %d can't have %d bytes", read.kind, length)
	}
	if read.kind == kindData && length > maxDataBytes/8 {
		read.payload = sys.Buffer()[:length]
	} else {
		read.payload = make([]byte, length)
	}
	_, err := io.ReadFull(from, read.payload)
	return read, err
}
