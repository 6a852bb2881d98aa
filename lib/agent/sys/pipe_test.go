package sys

import (
	"syscall"
	"testing"
)

func TestADrainTakesAllThatWaitsButFewPiecesFromAWriterThatKeepsUp(t *testing.T) {
	pipe, end, err := PipeFrom()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	defer syscall.Close(end)
	const waiting = 3000
	_, _ = syscall.Write(end, make([]byte, waiting))
	var pieces []int
	pipe.Drain(func(bytes []byte) {
		pieces = append(pieces, len(bytes))
		_, _ = syscall.Write(end, []byte{0})
	})
	if pieces[0] != waiting || len(pieces) > pipe.Capacity()>>10 {
		t.Errorf("got %d pieces, the first of %d bytes", len(pieces), pieces[0])
	}
}
