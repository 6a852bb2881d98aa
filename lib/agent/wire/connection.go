package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"
)

// A call that a frozen engine has held up for longer must not begin: the host may have reported it as failed by now.
const staleAfter = 10 * time.Second

// In place of a time, for a call that does no harm however late it comes.
const anyTime = -1

var started = time.Now()

// Writer is a *sys.File.
type Writer interface{ WriteParts(parts ...[]byte) error }

// Handler serves one call. Its result becomes JSON.
type Handler func(call *Call, request json.RawMessage) (any, error)

// Handlers has them by the call's name.
type Handlers map[string]Handler

// Handle makes a Handler of a function that takes its request as a struct.
func Handle[Request any](serve func(*Call, Request) (any, error)) Handler {
	return func(call *Call, raw json.RawMessage) (any, error) {
		var request Request
		if err := json.Unmarshal(raw, &request); err != nil {
			return nil, err
		}
		return serve(call, request)
	}
}

// Failure is an error that the host tells apart by its code.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (failure *Failure) Error() string { return failure.Message }

func failureOf(err error) *Failure {
	var failure *Failure
	switch {
	case err == nil || errors.As(err, &failure):
		return failure
	case errors.Is(err, syscall.EAGAIN):
		return &Failure{Code: "pids", Message: err.Error()}
	}
	return &Failure{Code: "failed", Message: err.Error()}
}

type opening struct {
	Call    string          `json:"call"`
	At      int64           `json:"at"`
	Request json.RawMessage `json:"request"`
}

type connection struct {
	handlers Handlers
	running  sync.WaitGroup

	writing sync.Mutex
	out     Writer

	mutex sync.Mutex
	calls map[uint32]*Call
}

// Serve takes calls until the host hangs up or breaks the protocol. It then drops those that are left, and returns a
// function that waits for them to end.
func Serve(in io.Reader, out Writer, handlers Handlers) (wait func()) {
	link := &connection{handlers: handlers, out: out, calls: map[uint32]*Call{}}
	for buffered := bufio.NewReader(in); ; {
		next, err := readFrame(buffered)
		if err != nil || !link.take(next) {
			break
		}
	}
	link.mutex.Lock()
	defer link.mutex.Unlock()
	for _, call := range link.calls {
		call.drop()
	}
	return link.running.Wait
}

// take never waits, so that the end of the connection is always seen.
func (link *connection) take(next frame) bool {
	link.mutex.Lock()
	defer link.mutex.Unlock()
	call := link.calls[next.call]
	if next.kind == kindOpen {
		if call != nil {
			return false
		}
		link.calls[next.call] = newCall(link, next.call)
		link.running.Add(1)
		go link.serve(link.calls[next.call], next.payload)
		return true
	}
	// A frame may have crossed its call's result.
	if call == nil {
		return true
	}
	switch next.kind {
	case kindData:
		return call.Input.add(next.payload)
	case kindEnd:
		call.Input.end()
	case kindCredit:
		output := call.Output
		if kind(next.payload[0]) == kindErrors {
			output = call.Errors
		}
		output.grant(int(binary.BigEndian.Uint32(next.payload[1:])))
	case kindStop:
		call.stop()
	case kindDrop:
		call.drop()
	}
	return true
}

func (link *connection) serve(call *Call, payload []byte) {
	defer link.running.Done()
	value, err := link.dispatch(call, payload)
	link.mutex.Lock()
	delete(link.calls, call.id)
	link.mutex.Unlock()
	call.drop()
	type result struct {
		Value   any      `json:"value,omitempty"`
		Failure *Failure `json:"failure,omitempty"`
	}
	bytes, err := encode(result{value, failureOf(err)})
	if err != nil {
		bytes, _ = encode(result{Failure: failureOf(err)})
	}
	_ = link.send(kindResult, call.id, bytes)
	for _, task := range call.afterwards {
		task()
	}
}

func (link *connection) dispatch(call *Call, payload []byte) (value any, err error) {
	// One call's fault must not end the others, nor the sandbox's jobs.
	defer func() {
		if fault := recover(); fault != nil {
			value, err = nil, fmt.Errorf("the agent failed: %v", fault)
		}
	}()
	var opened opening
	if err := json.Unmarshal(payload, &opened); err != nil {
		return nil, err
	}
	now := time.Since(started).Milliseconds()
	handler := link.handlers[opened.Call]
	switch {
	case opened.Call == "knock":
		return map[string]int64{"at": now}, nil
	case handler == nil:
		return nil, fmt.Errorf("the agent has no call %q", opened.Call)
	case opened.At != anyTime && now-opened.At > staleAfter.Milliseconds():
		return nil, &Failure{Code: "stale", Message: "it answered too slowly"}
	}
	return handler(call, opened.Request)
}

func encode(message any) ([]byte, error) {
	bytes, err := json.Marshal(message)
	if len(bytes) > maxReplyBytes {
		return nil, errors.New("the agent's answer was too long")
	}
	return bytes, err
}

func (link *connection) send(kind kind, call uint32, payload []byte) error {
	link.writing.Lock()
	defer link.writing.Unlock()
	return link.out.WriteParts(header(kind, call, len(payload)), payload)
}
