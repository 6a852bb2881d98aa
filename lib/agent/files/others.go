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
	// Idle runs what only waits.
	Idle(wait func())
}

func (t *task) Idle(wait func()) {
	defer t.idle()()
	wait()
}

// Serve gives another package's call a thread, whole paths, and the file calls' failures.
func Serve(serve func(t Task, path, to string) error) wire.Handler {
	return handler(quiet(func(t *task) error { return serve(t, t.Path, t.To) }))
}
