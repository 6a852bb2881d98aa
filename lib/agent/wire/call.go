package wire

import (
	"context"
	"errors"
)

// ErrDropped is what a call's streams give once the host has given the call up, or gone.
var ErrDropped = errors.New("the host gave the call up")

// Call is one request that is being served, with its streams.
type Call struct {
	// Context is done when the host asks for the call's end. Unless it has dropped the call, it still takes output.
	context.Context
	Input  *Input
	Output *Output
	Errors *Output

	link       *connection
	id         uint32
	stop       context.CancelFunc
	afterwards []func()
}

func newCall(link *connection, id uint32) *Call {
	call := &Call{link: link, id: id}
	call.Context, call.stop = context.WithCancel(context.Background())
	call.Input, call.Output, call.Errors = newInput(call), newOutput(call, kindData), newOutput(call, kindErrors)
	return call
}

// Note tells the host something before the result, as JSON.
func (call *Call) Note(message any) error {
	bytes, err := encode(message)
	if err != nil {
		return err
	}
	return call.link.send(kindNote, call.id, bytes)
}

// IsBeside says whether the two calls came over one connection.
func (call *Call) IsBeside(other *Call) bool { return call.link == other.link }

// Afterwards has the task run once the result is on its way. Only the handler's own goroutine may ask for that.
func (call *Call) Afterwards(task func()) { call.afterwards = append(call.afterwards, task) }

// Narrow is for calls that come by the hundred, before they read or write. Their window is small until the host widens it.
func (call *Call) Narrow() {
	call.Input.window = narrowBytes
	call.Output.grant(narrowBytes - windowBytes)
}

func (call *Call) drop() {
	call.stop()
	call.Input.drop()
	call.Output.drop()
	call.Errors.drop()
}
