package commands

import (
	"io"
	"syscall"

	"sandkeeper/agent/wire"
)

// SharedCall has the fields of every call on a shared process. Each call reads those that it needs.
type SharedCall struct {
	Pid    int            `json:"pid"`
	Signal syscall.Signal `json:"signal"`
	// Ends: no input follows this call's.
	Ends bool `json:"ends"`
	Size
}

var (
	errNoProcess = &wire.Failure{Code: "no-process", Message: "there is no such process"}
	errNoInput   = &wire.Failure{Code: "no-input", Message: "its input is closed"}
)

// The handlers of the calls.
var (
	AttachShared = onShared((*shared).attach)
	WriteShared  = onShared((*shared).write)
	SignalShared = onShared((*shared).send)
	ResizeShared = onShared((*shared).resize)
	ListShared   = wire.Handle(listShared)
)

func onShared(serve func(*shared, *wire.Call, SharedCall) (any, error)) wire.Handler {
	return wire.Handle(func(call *wire.Call, request SharedCall) (any, error) {
		if found, isThere := allShared.Load(request.Pid); isThere {
			return serve(found.(*shared), call, request)
		}
		return nil, errNoProcess
	})
}

func listShared(call *wire.Call, _ struct{}) (any, error) {
	for _, each := range allShared.Range {
		process := each.(*shared)
		if err := call.Note(sharedNote{process.Pid, process.label}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (process *shared) attach(call *wire.Call, _ SharedCall) (any, error) {
	leave := process.audience.join(call)
	if leave == nil {
		return nil, errNoProcess
	}
	_ = call.Note(sharedNote{Pid: process.Pid})
	return process.attend(call, leave)
}

// One call's bytes are never mixed with another's.
func (process *shared) write(call *wire.Call, request SharedCall) (any, error) {
	select {
	case _, isOpen := <-process.inputTurn:
		if !isOpen {
			return nil, errNoInput
		}
	case <-call.Done():
		return nil, call.Err()
	}
	_, err := io.Copy(process.input, call.Input)
	if err == nil && request.Ends && process.input != process.output {
		process.input.Close()
		close(process.inputTurn)
		return nil, nil
	}
	process.inputTurn <- struct{}{}
	if err != nil {
		return nil, errNoInput
	}
	return nil, nil
}

// SIGKILL is for all that it has started too, and is answered once they are dead.
func (process *shared) send(call *wire.Call, request SharedCall) (any, error) {
	if request.Signal != syscall.SIGKILL {
		return nil, process.signal(request.Signal)
	}
	process.kill()
	select {
	case <-process.over:
		return process.ending, nil
	case <-call.Done():
		return nil, call.Err()
	}
}

func (process *shared) resize(_ *wire.Call, request SharedCall) (any, error) {
	if process.input != process.output {
		return nil, &wire.Failure{Code: "no-terminal", Message: "it has none"}
	}
	_ = request.applyTo(process.output)
	return nil, nil
}
