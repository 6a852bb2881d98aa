package wire

import (
	"io"
	"sync"

	"sandkeeper/agent/sys"
)

// Output is one of the two streams that a call sends. A host that doesn't read it holds back its writer, and no other.
type Output struct {
	call      *Call
	kind      kind
	mutex     sync.Mutex
	changed   sync.Cond
	credit    int
	isFree    bool
	isDropped bool
}

func newOutput(call *Call, kind kind) *Output {
	output := &Output{call: call, kind: kind, credit: windowBytes}
	output.changed.L = &output.mutex
	return output
}

func (output *Output) change(apply func()) {
	output.mutex.Lock()
	defer output.mutex.Unlock()
	apply()
	output.changed.Broadcast()
}

func (output *Output) grant(cost int) { output.change(func() { output.credit += cost }) }

func (output *Output) drop() { output.change(func() { output.isDropped = true }) }

// Release lets the last bytes go without waiting for the reader. The host takes one window more than it has granted.
func (output *Output) Release() { output.change(func() { output.isFree = true }) }

// AwaitRoom returns once a frame of any size may be sent.
func (output *Output) AwaitRoom() error {
	output.mutex.Lock()
	defer output.mutex.Unlock()
	for output.credit <= 0 && !output.isFree && !output.isDropped {
		output.changed.Wait()
	}
	if output.isDropped {
		return ErrDropped
	}
	return nil
}

// Room is AwaitRoom for a writer that keeps within the window. It says how many bytes fit.
func (output *Output) Room() (int, error) {
	err := output.AwaitRoom()
	output.mutex.Lock()
	defer output.mutex.Unlock()
	return max(output.credit, leastCost), err
}

func (output *Output) Write(bytes []byte) (written int, err error) {
	for written < len(bytes) {
		if err := output.AwaitRoom(); err != nil {
			return written, err
		}
		piece := bytes[written:min(len(bytes), written+maxDataBytes)]
		output.grant(-costOf(piece))
		if err := output.call.link.send(output.kind, output.call.id, piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// ReadFrom has io.Copy send whole frames.
func (output *Output) ReadFrom(from io.Reader) (int64, error) {
	buffer := sys.Buffer()
	defer sys.Recycle(buffer)
	return io.CopyBuffer(struct{ io.Writer }{output}, struct{ io.Reader }{from}, buffer)
}

// Pump sends all that comes from a pipe or a socket, and holds no memory while it waits. At the end it gives nil.
func (output *Output) Pump(from *sys.File) error {
	for {
		if err := output.AwaitRoom(); err != nil {
			return err
		}
		bytes, err := from.ReadPooled()
		if err == io.EOF {
			return nil
		}
		if err == nil {
			_, err = output.Write(bytes)
			sys.Recycle(bytes)
		}
		if err != nil {
			return err
		}
	}
}

// EndOutput tells the host that Output is complete, while the call goes on. The result says as much.
func (call *Call) EndOutput() error { return call.link.send(kindEnd, call.id, nil) }
