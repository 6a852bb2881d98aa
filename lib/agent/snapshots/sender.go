package snapshots

import (
	"bufio"
	"crypto/sha256"
	"io"
	"slices"
)

// What a capture sends: each record is one of these, the length of its payload (4), and that.
const (
	// Forget the parts so far.
	beginPass = 'B'
	beginPart = 'P'
	// A chunk that the host may lack.
	newChunk = 'C'
	// The hashes of the part's next chunks.
	nextChunks = 'R'
)

type hash = [sha256.Size]byte

// sender sends no chunk that the host has.
type sender struct {
	out   *bufio.Writer
	known map[hash]bool
}

func newSender(to io.Writer) *sender {
	return &sender{out: bufio.NewWriterSize(to, 64<<10), known: map[hash]bool{}}
}

func (s *sender) readKnown(from io.Reader, count int) error {
	for range count {
		var known hash
		if _, err := io.ReadFull(from, known[:]); err != nil {
			return err
		}
		s.known[known] = true
	}
	return nil
}

func (s *sender) record(kind byte, payload []byte) error {
	_, _ = s.out.Write(order.AppendUint32([]byte{kind}, uint32(len(payload))))
	_, err := s.out.Write(payload)
	return err
}

func (s *sender) chunk(bytes []byte) (hash, error) {
	name := sha256.Sum256(bytes)
	if s.known[name] {
		return name, nil
	}
	s.known[name] = true
	return name, s.record(newChunk, bytes)
}

func (s *sender) knowsAll(chunks []hash) bool {
	return !slices.ContainsFunc(chunks, func(name hash) bool { return !s.known[name] })
}

func (s *sender) refer(chunks []hash) error {
	for some := range slices.Chunk(chunks, 1024) {
		payload := make([]byte, 0, len(some)*sha256.Size)
		for _, name := range some {
			payload = append(payload, name[:]...)
		}
		if err := s.record(nextChunks, payload); err != nil {
			return err
		}
	}
	return nil
}
