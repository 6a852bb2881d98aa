package files

import (
	"context"
	"io"

	"sandkeeper/agent/wire"
)

// Task is a file call that another package serves. Its thread is lent out while it reads or writes.
type Task interface {
	context.Context
	io.ReadWriter
	Note(message any) error
	// Question is the input of a call that writes none of it to a disk, and so may be read while that is full.
	Question() io.Reader
	// Idle runs what only waits.
	Idle(wait func())
}

type question struct{ *task }

func (t *task) Question() io.Reader { return question{t} }

func (q question) Read(buffer []byte) (int, error) {
	defer q.idle()()
	return q.Input.Read(buffer)
}

func (t *task) Idle(wait func()) {
	defer t.idle()()
	wait()
}

// Serve gives another package's call a thread, whole paths, and the file calls' failures.
func Serve(serve func(t Task, path, to string) error) wire.Handler {
	return handler(quiet(func(t *task) error { return serve(t, t.Path, t.To) }))
}
