// Package wiretest is a host for tests. It speaks the protocol by itself, and reads all that it is sent.
package wiretest

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"testing"

	"sandkeeper/agent/wire"
)

const (
	open, data, errors, end, credit, note, stop, drop, result = 1, 2, 3, 4, 5, 6, 7, 8, 9
)

// Host is one connection.
type Host struct {
	t      testing.TB
	link   net.Conn
	served chan struct{}

	mutex sync.Mutex
	calls []*Call
}

type agentEnd struct{ net.Conn }

func (link agentEnd) WriteParts(parts ...[]byte) error {
	_, err := link.Write(slices.Concat(parts...))
	return err
}

// Connect serves the handlers until the test ends.
func Connect(t testing.TB, handlers wire.Handlers) *Host {
	ours, theirs := net.Pipe()
	host := &Host{t: t, link: ours, served: make(chan struct{})}
	go func() {
		wire.Serve(theirs, agentEnd{theirs}, handlers)()
		close(host.served)
	}()
	go host.read()
	t.Cleanup(host.HangUp)
	return host
}

// HangUp returns once every call has ended.
func (host *Host) HangUp() {
	host.link.Close()
	<-host.served
}

func (host *Host) read() {
	for head := make([]byte, 9); ; {
		if _, err := io.ReadFull(host.link, head); err != nil {
			return
		}
		payload := make([]byte, binary.BigEndian.Uint32(head))
		if _, err := io.ReadFull(host.link, payload); err != nil {
			return
		}
		host.mutex.Lock()
		call := host.calls[binary.BigEndian.Uint32(head[5:])]
		host.mutex.Unlock()
		call.take(head[4], payload)
	}
}

// Begin opens a call.
func (host *Host) Begin(name string, request any) *Call {
	host.mutex.Lock()
	call := &Call{host: host, id: uint32(len(host.calls))}
	call.changed.L = &call.mutex
	host.calls = append(host.calls, call)
	host.mutex.Unlock()
	opening, err := json.Marshal(map[string]any{"call": name, "at": math.MaxInt32, "request": request})
	if err != nil {
		host.t.Fatal(err)
	}
	call.send(open, opening)
	return call
}

// Heard is what a call has sent.
type Heard struct {
	Output, Errors string
	Notes          []string
	Value          json.RawMessage
	Failure        *wire.Failure
	IsOver         bool
}

// Call is the host's end of one.
type Call struct {
	host    *Host
	id      uint32
	mutex   sync.Mutex
	changed sync.Cond
	heard   Heard
}

func (call *Call) send(kind byte, payload []byte) {
	head := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), kind)
	_, _ = call.host.link.Write(append(binary.BigEndian.AppendUint32(head, call.id), payload...))
}

func (call *Call) take(kind byte, payload []byte) {
	call.mutex.Lock()
	defer call.mutex.Unlock()
	defer call.changed.Broadcast()
	switch kind {
	case data:
		call.heard.Output += string(payload)
	case errors:
		call.heard.Errors += string(payload)
	case note:
		call.heard.Notes = append(call.heard.Notes, string(payload))
	case result:
		_ = json.Unmarshal(payload, &call.heard)
		call.heard.IsOver = true
	}
	if kind == data || kind == errors {
		call.send(credit, binary.BigEndian.AppendUint32([]byte{kind}, uint32(max(len(payload), 1<<10))))
	}
}

// Write sends one frame of input, and waits for no credit.
func (call *Call) Write(text string) { call.send(data, []byte(text)) }

// End completes the input.
func (call *Call) End() { call.send(end, nil) }

// Stop asks for the call's end.
func (call *Call) Stop() { call.send(stop, nil) }

// Drop gives the call up.
func (call *Call) Drop() { call.send(drop, nil) }

// Until fails the test if the call ends first.
func (call *Call) Until(holds func(Heard) bool) Heard {
	call.host.t.Helper()
	call.mutex.Lock()
	defer call.mutex.Unlock()
	for !holds(call.heard) {
		if call.heard.IsOver {
			call.host.t.Fatalf("the call ended too soon: %+v", call.heard)
		}
		call.changed.Wait()
	}
	return call.heard
}

// Result awaits the call's success, and reads its value into `value` unless that is nil.
func (call *Call) Result(value any) Heard {
	call.host.t.Helper()
	heard := call.Until(func(heard Heard) bool { return heard.IsOver })
	if heard.Failure != nil {
		call.host.t.Fatalf("the call failed: %v", heard.Failure)
	}
	if value != nil {
		if err := json.Unmarshal(heard.Value, value); err != nil {
			call.host.t.Fatal(err)
		}
	}
	return heard
}
