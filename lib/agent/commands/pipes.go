// Package commands runs one holder's commands and live processes.
package commands

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"sandkeeper/agent/duty"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// piped is a shell, with our ends of its streams. With a terminal, input and output are its master.
type piped struct {
	*shell.Shell
	record
	input, output, errors *sys.File
}

func startPiped(request shell.Request, holder string) (*piped, error) {
	started := &piped{record: newRecord(holder)}
	var streams shell.Streams
	var failures [3]error
	started.input, streams.Input, failures[0] = sys.PipeTo()
	started.output, streams.Output, failures[1] = sys.PipeFrom()
	started.errors, streams.Errors, failures[2] = sys.PipeFrom()
	err := errors.Join(failures[:]...)
	if err == nil {
		started.Shell, err = shell.Start(request, started.mark(), streams)
	}
	for _, fd := range []int{streams.Input, streams.Output, streams.Errors} {
		_ = syscall.Close(fd)
	}
	if err != nil {
		sys.Close(started.input, started.output, started.errors)
		return nil, err
	}
	return started, nil
}

// feed closes the input only at the host's word: a call that breaks off must not look like the end of the input.
func (process *piped) feed(call *wire.Call) {
	_, err := io.Copy(process.input, call.Input)
	if err == nil && process.input != process.output {
		process.input.Close()
	} else if err != nil {
		_, _ = io.Copy(io.Discard, call.Input)
	}
}

// relay sends the output as it comes. The function that it returns sends what is waiting by then, and no more.
func (process *piped) relay(call *wire.Call) (finish func()) {
	var pumps sync.WaitGroup
	outputs := map[*sys.File]*wire.Output{process.output: call.Output, process.errors: call.Errors}
	delete(outputs, nil)
	for from, to := range outputs {
		pumps.Add(1)
		go func() {
			defer pumps.Done()
			// A process that is being killed must be able to write its last words, though nobody hears them.
			if to.Pump(from) != nil {
				from.Each(func([]byte) {})
			}
		}()
	}
	return func() {
		for from, to := range outputs {
			from.StopReading()
			to.Release()
		}
		pumps.Wait()
		for from, to := range outputs {
			from.Drain(func(bytes []byte) { _, _ = to.Write(bytes) })
		}
	}
}

// leave lets what the command has left running go on writing, to nobody.
func (process *piped) leave() {
	process.Close()
	// For a terminal, this is the hang-up.
	if process.input.Close(); process.input == process.output {
		return
	}
	for _, output := range []*sys.File{process.output, process.errors} {
		if !output.HasWriters() {
			output.Close()
			continue
		}
		output.ResumeReading()
		done := duty.Take()
		go func() {
			defer done()
			output.Each(func([]byte) {})
			output.Close()
		}()
	}
}

// abandon is for one that has left nothing, or has not begun.
func (process *piped) abandon() {
	process.Close()
	sys.Close(process.input, process.output, process.errors)
}
