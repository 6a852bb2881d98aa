package sys

import "sync"

// BufferBytes is the size of a pooled buffer.
const BufferBytes = 256 << 10

var buffers = sync.Pool{New: func() any { return new([BufferBytes]byte) }}

// Buffer lends BufferBytes of memory.
func Buffer() []byte { return buffers.Get().(*[BufferBytes]byte)[:] }

// Recycle takes back what Buffer lent, or its beginning. It ignores any other slice.
func Recycle(buffer []byte) {
	if cap(buffer) == BufferBytes {
		buffers.Put((*[BufferBytes]byte)(buffer[:BufferBytes]))
	}
}
