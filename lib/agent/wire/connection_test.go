package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// peer sends frames as it is told, and keeps to no window.
type peer struct {
	*testing.T
	in     *io.PipeWriter
	frames chan frame
	// hungUp closes when Serve returns.
	hungUp chan struct{}
}

func (p *peer) WriteParts(parts ...[]byte) error {
	whole := slices.Concat(parts...)
	p.frames <- frame{kind(whole[4]), binary.BigEndian.Uint32(whole[5:]), whole[headerBytes:]}
	return nil
}

func connect(t *testing.T, handlers Handlers) *peer {
	from, to := io.Pipe()
	p := &peer{t, to, make(chan frame, 1<<12), make(chan struct{})}
	var wait func()
	go func() {
		wait = Serve(from, p, handlers)
		from.Close()
		close(p.hungUp)
	}()
	t.Cleanup(func() {
		to.Close()
		<-p.hungUp
		wait()
	})
	return p
}

func framed(kind kind, call uint32, payload string) []byte {
	return append(header(kind, call, len(payload)), payload...)
}

func openingOf(name string) string {
	return fmt.Sprintf(`{"call":%q,"at":%d,"request":{}}`, name, math.MaxInt32)
}

func creditOf(stream kind, cost int) string {
	return string(binary.BigEndian.AppendUint32([]byte{byte(stream)}, uint32(cost)))
}

func (p *peer) send(kind kind, call uint32, payload string) {
	_, _ = p.in.Write(framed(kind, call, payload))
}

func (p *peer) expect(kind kind, call uint32, part string) {
	p.Helper()
	if got := <-p.frames; got.kind != kind || got.call != call || !strings.Contains(string(got.payload), part) {
		p.Fatalf("got kind %d on call %d with %.80q, want kind %d on call %d with %q", got.kind, got.call, got.payload, kind, call, part)
	}
}

// expectQuiet also shows that the connection takes other calls.
func (p *peer) expectQuiet() {
	p.Helper()
	p.send(kindOpen, 99, openingOf("knock"))
	p.expect(kindResult, 99, `"at"`)
}

func serving(serve func(*Call) (any, error)) Handler {
	return Handle(func(call *Call, _ struct{}) (any, error) { return serve(call) })
}

func writing(pieces, size int) Handler {
	return serving(func(call *Call) (_ any, err error) {
		for ; pieces > 0 && err == nil; pieces-- {
			_, err = call.Output.Write(make([]byte, size))
		}
		return nil, err
	})
}

var (
	echo = serving(func(call *Call) (any, error) { return io.Copy(call.Output, call.Input) })
	idle = serving(func(call *Call) (any, error) { <-call.Done(); return nil, nil })
)

func TestEachCallHasItsOwnStreamsAndResult(t *testing.T) {
	p := connect(t, Handlers{"echo": echo})
	p.send(kindOpen, 1, openingOf("echo"))
	p.send(kindOpen, 2, openingOf("echo"))
	p.send(kindData, 2, "second")
	p.expect(kindData, 2, "second")
	p.send(kindData, 1, "first")
	p.expect(kindData, 1, "first")
	p.send(kindEnd, 1, "")
	p.expect(kindResult, 1, `{"value":5}`)
	// It has crossed the result.
	p.send(kindData, 1, "late")
	p.send(kindEnd, 2, "")
	p.expect(kindResult, 2, `{"value":6}`)
}

func TestOutputWaitsForCreditOnItsOwnStream(t *testing.T) {
	for size, inWindow := range map[int]int{maxDataBytes: windowBytes / maxDataBytes, 1: windowBytes / leastCost} {
		p := connect(t, Handlers{"write": writing(inWindow+1, size)})
		p.send(kindOpen, 1, openingOf("write"))
		for range inWindow {
			p.expect(kindData, 1, "")
		}
		p.send(kindCredit, 1, creditOf(kindErrors, windowBytes))
		p.expectQuiet()
		p.send(kindCredit, 1, creditOf(kindData, 1))
		p.expect(kindData, 1, "")
		p.expect(kindResult, 1, "{}")
	}
}

func TestInputThatIsReadIsPaidFor(t *testing.T) {
	p := connect(t, Handlers{"read": serving(func(call *Call) (any, error) { return io.Copy(io.Discard, call.Input) })})
	p.send(kindOpen, 1, openingOf("read"))
	for range 12 {
		p.send(kindData, 1, strings.Repeat("x", maxDataBytes))
		p.expect(kindCredit, 1, creditOf(kindData, maxDataBytes))
	}
	p.send(kindEnd, 1, "")
	p.expect(kindResult, 1, fmt.Sprint(12*maxDataBytes))
}

func TestAHostThatBreaksTheProtocolIsHungUpOn(t *testing.T) {
	for name, sent := range map[string][]byte{
		"past its window":     bytes.Repeat(framed(kindData, 1, strings.Repeat("x", maxDataBytes)), 6),
		"many tiny frames":    bytes.Repeat(framed(kindData, 1, "x"), (windowBytes+maxDataBytes)/leastCost+1),
		"an id that is taken": framed(kindOpen, 1, openingOf("idle")),
		"an agent's kind":     framed(kindResult, 1, "{}"),
		"a short credit":      framed(kindCredit, 1, "x"),
		"a huge request":      header(kindOpen, 2, maxRequestBytes+1),
	} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, Handlers{"idle": idle})
			p.send(kindOpen, 1, openingOf("idle"))
			_, _ = p.in.Write(sent)
			<-p.hungUp
			p.expect(kindResult, 1, "")
		})
	}
}

func TestAStaleCallDoesNotBegin(t *testing.T) {
	p := connect(t, Handlers{"run": serving(func(*Call) (any, error) { t.Error("it began"); return nil, nil })})
	longAgo := -staleAfter.Milliseconds() - 1
	p.send(kindOpen, 1, fmt.Sprintf(`{"call":"run","at":%d,"request":{}}`, longAgo))
	p.expect(kindResult, 1, `"code":"stale"`)
	p.send(kindOpen, 2, fmt.Sprintf(`{"call":"knock","at":%d}`, longAgo))
	p.expect(kindResult, 2, `{"value":{"at":`)
}

func TestAStoppedCallCanStillWrite(t *testing.T) {
	p := connect(t, Handlers{"run": serving(func(call *Call) (any, error) {
		<-call.Done()
		return io.WriteString(call.Errors, "last words")
	})})
	p.send(kindOpen, 1, openingOf("run"))
	p.send(kindStop, 1, "")
	p.expect(kindErrors, 1, "last words")
	p.expect(kindResult, 1, `{"value":10}`)
}

func TestADropOrAHangUpIsNotTheEndOfTheInput(t *testing.T) {
	for _, giveUp := range []func(*peer){func(p *peer) { p.send(kindDrop, 1, "") }, func(p *peer) { p.in.Close() }} {
		p := connect(t, Handlers{"echo": echo})
		p.send(kindOpen, 1, openingOf("echo"))
		giveUp(p)
		p.expect(kindResult, 1, ErrDropped.Error())
	}
}

func TestADropFreesAWriterThatWaitsForCredit(t *testing.T) {
	p := connect(t, Handlers{"write": writing(100, maxDataBytes)})
	p.send(kindOpen, 1, openingOf("write"))
	for range windowBytes / maxDataBytes {
		p.expect(kindData, 1, "")
	}
	p.send(kindDrop, 1, "")
	p.expect(kindResult, 1, ErrDropped.Error())
}

func TestAFailureEndsOnlyItsCall(t *testing.T) {
	p := connect(t, Handlers{
		"panic": serving(func(*Call) (any, error) { panic("a fault") }),
		"fork":  serving(func(*Call) (any, error) { return nil, fmt.Errorf("fork: %w", syscall.EAGAIN) }),
		"coded": serving(func(*Call) (any, error) { return nil, &Failure{Code: "own", Message: "no"} }),
		"long":  serving(func(*Call) (any, error) { return strings.Repeat("x", maxReplyBytes), nil }),
	})
	for opening, want := range map[string]string{
		openingOf("panic"): "the agent failed: a fault",
		openingOf("fork"):  `"code":"pids"`,
		openingOf("coded"): `{"failure":{"code":"own","message":"no"}}`,
		openingOf("long"):  "too long",
		openingOf("other"): "has no call",
		"not JSON":         `"code":"failed"`,
	} {
		p.send(kindOpen, 1, opening)
		p.expect(kindResult, 1, want)
	}
}

func addSeeds(f *testing.F) {
	opening := framed(kindOpen, 1, openingOf("echo"))
	f.Add(slices.Concat(opening, framed(kindData, 1, "text"), framed(kindCredit, 1, creditOf(kindData, 9)), framed(kindEnd, 1, "")))
	f.Add(slices.Concat(opening, framed(kindStop, 1, ""), framed(kindDrop, 1, ""), opening))
	f.Add(slices.Concat(framed(kindOpen, 2, openingOf("idle")), framed(kindOpen, 3, "{"), framed(kindData, 4, "stray")))
	f.Add(opening[:20])
	f.Add(header(kindData, 1, maxDataBytes+1))
}

func FuzzReadFrame(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		var again []byte
		for from := bytes.NewReader(sent); ; {
			read, err := readFrame(from)
			if err != nil {
				break
			}
			if !fits(read.kind, uint32(len(read.payload))) {
				t.Fatalf("it took %d bytes of kind %d", len(read.payload), read.kind)
			}
			again = append(again, framed(read.kind, read.call, string(read.payload))...)
		}
		if !bytes.HasPrefix(sent, again) {
			t.Fatalf("it read %q", again)
		}
	})
}

// Serve never has two writes under way.
type recorder struct{ results [][]byte }

func (r *recorder) WriteParts(parts ...[]byte) error {
	if kind(parts[0][4]) == kindResult {
		r.results = append(r.results, parts[1])
	}
	return nil
}

// Whatever comes, every call that was opened ends, with one result.
func FuzzServe(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		var out recorder
		Serve(bytes.NewReader(sent), &out, Handlers{"echo": echo, "idle": idle})()
		openings, isOpened := 0, map[uint32]bool{}
		for from := bytes.NewReader(sent); ; {
			read, err := readFrame(from)
			if err != nil {
				break
			}
			if read.kind == kindOpen {
				openings, isOpened[read.call] = openings+1, true
			}
		}
		// An id that is used again may end the connection, and so may more input than a window.
		isLawful := openings == len(isOpened) && len(sent) < windowBytes/leastCost*headerBytes
		if len(out.results) > openings || isLawful && len(out.results) != openings {
			t.Fatalf("%d results for %d calls", len(out.results), openings)
		}
		for _, result := range out.results {
			if !json.Valid(result) || bytes.Contains(result, []byte("the agent failed")) && !bytes.Contains(sent, []byte("the agent")) {
				t.Fatalf("a result was %q", result)
			}
		}
	})
}
