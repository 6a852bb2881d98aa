package wire

import (
	"encoding/binary"
	"io"
	"sync"

	"sandkeeper/agent/sys"
)

// Input is what the host sends on a call. It ends with io.EOF only if the host said so. It has one reader.
type Input struct {
	call    *Call
	mutex   sync.Mutex
	changed sync.Cond
	waiting [][]byte
	// The cost of all that the host has had no credit for.
	unpaid int
	over   error

	current, rest []byte
	consumed      int
	// The least that the host may be keeping to.
	window int
}

func newInput(call *Call) *Input {
	input := &Input{call: call, window: windowBytes}
	input.changed.L = &input.mutex
	return input
}

// add gives false if the host has gone past its window.
func (input *Input) add(bytes []byte) bool {
	input.mutex.Lock()
	defer input.mutex.Unlock()
	if input.over != nil {
		return true
	}
	input.waiting = append(input.waiting, bytes)
	input.unpaid += costOf(bytes)
	input.changed.Signal()
	return input.unpaid <= windowBytes+maxDataBytes
}

func (input *Input) end() { input.endWith(io.EOF) }

// Cut has an input that is not complete give ErrDropped, after what has come so far.
func (input *Input) Cut() { input.endWith(ErrDropped) }

func (input *Input) endWith(over error) {
	input.mutex.Lock()
	defer input.mutex.Unlock()
	if input.over == nil {
		input.over = over
	}
	input.changed.Signal()
}

func (input *Input) drop() {
	input.mutex.Lock()
	defer input.mutex.Unlock()
	input.waiting, input.over = nil, ErrDropped
	input.changed.Signal()
}

// advance makes `rest` the bytes of the next frame.
func (input *Input) advance() error {
	if input.current != nil {
		input.consumed += costOf(input.current)
		sys.Recycle(input.current)
		input.current = nil
	}
	if input.consumed >= input.window/4 {
		input.mutex.Lock()
		input.unpaid -= input.consumed
		input.mutex.Unlock()
		credit := binary.BigEndian.AppendUint32([]byte{byte(kindData)}, uint32(input.consumed))
		input.consumed = 0
		_ = input.call.link.send(kindCredit, input.call.id, credit)
	}
	input.mutex.Lock()
	defer input.mutex.Unlock()
	for len(input.waiting) == 0 {
		if input.over != nil {
			return input.over
		}
		input.changed.Wait()
	}
	input.current, input.waiting[0] = input.waiting[0], nil
	input.rest, input.waiting = input.current, input.waiting[1:]
	return nil
}

func (input *Input) Read(buffer []byte) (int, error) {
	if len(input.rest) == 0 {
		if err := input.advance(); err != nil {
			return 0, err
		}
	}
	count := copy(buffer, input.rest)
	input.rest = input.rest[count:]
	return count, nil
}

// WriteTo spares io.Copy a copy.
func (input *Input) WriteTo(to io.Writer) (total int64, err error) {
	for err == nil {
		if len(input.rest) == 0 {
			if err = input.advance(); err == io.EOF {
				return total, nil
			}
			continue
		}
		var count int
		count, err = to.Write(input.rest)
		input.rest, total = input.rest[count:], total+int64(count)
	}
	return total, err
}
