package relay

import (
	"io"
	"testing"
	"time"
)

type host struct {
	*testing.T
	to    io.Writer
	from  io.Reader
	ended chan error
}

func connect(t *testing.T, patience int, text string) *host {
	input, to := io.Pipe()
	from, output := io.Pipe()
	h := &host{t, to, from, make(chan error, 1)}
	t.Cleanup(func() { to.Close() })
	go func() { h.ended <- serve(input, output, patience, 10*time.Millisecond) }()
	h.expectText(Ready)
	h.send(frame{script, 0, []byte(text)})
	return h
}

func (h *host) send(each frame) { _, _ = h.to.Write(each.encode()) }

func (h *host) expectText(want string) {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(h.from, got); err != nil || string(got) != want {
		h.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func (h *host) expect(kind byte, number uint32, payload string) {
	h.Helper()
	got, err := readFrame(h.from)
	for err == nil && got.kind == ack {
		got, err = readFrame(h.from)
	}
	if err != nil || got.kind != kind || got.number != number || string(got.payload) != payload {
		h.Fatalf("got %+v and %v, want %d %d %q", got, err, kind, number, payload)
	}
}

func TestTakesEachFrameOnceAndRepeatsWhatWasLost(t *testing.T) {
	h := connect(t, 1e6, "cat; echo done >&2")
	h.send(frame{input, 1, []byte("a")})
	h.expect(output, 0, "a")
	h.send(frame{input, 1, []byte("a")})
	h.send(frame{input, 3, []byte("early")})
	h.send(frame{input, 2, []byte("b")})
	h.expect(output, 1, "b")

	h.send(frame{ack, 1, nil})
	h.send(frame{resume, 0, []byte("mark")})
	h.expectText("mark")
	h.expect(output, 1, "b")
	h.send(frame{endOfInput, 3, nil})
	h.expect(errorOutput, 2, "done\n")
	h.expect(exit, 3, "")
}

func TestEndsWhenTheHostIsSilent(t *testing.T) {
	if err := <-connect(t, 20, "true").ended; err != nil {
		t.Fatal(err)
	}
}
