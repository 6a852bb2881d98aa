package relay

import (
	"encoding/binary"
	"errors"
	"io"
)

// The kinds up to exit are numbered, and are kept until the other side has acknowledged them.
const (
	script byte = iota + 1
	input
	endOfInput
	output
	errorOutput
	exit
	ack
	ping
	resume
	hangUp
)

const (
	headerBytes = 9
	mostBytes   = 32 << 10
	// window is how many frames may be unacknowledged. Daytona drops a client that is 256 reads of a terminal behind.
	window = 16
)

type frame struct {
	kind    byte
	number  uint32
	payload []byte
}

func (f frame) encode() []byte {
	bytes := binary.BigEndian.AppendUint32(make([]byte, 0, headerBytes+len(f.payload)), uint32(len(f.payload)))
	return append(binary.BigEndian.AppendUint32(append(bytes, f.kind), f.number), f.payload...)
}

func readFrame(from io.Reader) (frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > mostBytes {
		return frame{}, errors.New("a frame is too large")
	}
	read := frame{header[4], binary.BigEndian.Uint32(header[5:]), make([]byte, size)}
	_, err := io.ReadFull(from, read.payload)
	return read, err
}
