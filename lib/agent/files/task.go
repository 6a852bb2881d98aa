// Package files serves the calls on a sandbox's files. docs/files.md says what they promise.
package files

import (
	"context"
	"io"

	"sandkeeper/agent/guard"
	"sandkeeper/agent/places"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// Request has the fields of every file call. Each call reads those that it needs.
type Request struct {
	Path string
	// Start is the sandbox's first directory.
	Start string
	// Owner names the drafts. It is the same for the next container of a persistent key.
	Owner string

	To        string
	Recursive bool
	Details   bool
	Depth     int
	Mode      *uint32
	Offset    int64
	Length    *int64
	MostBytes *int64
}

// task is a call whose paths are whole. It has a thread, except while it waits for the host.
type task struct {
	*wire.Call
	Request
	giveBack  func()
	admission *guard.Admission
}

// The handlers of the calls.
var (
	Stat     = handler(stat)
	List     = handler(quiet(list))
	Mkdir    = handler(quiet(mkdir))
	Move     = handler(quiet(move))
	Remove   = handler(quiet(remove))
	Read     = handler(quiet(read))
	Write    = handler(quiet(write))
	Upload   = handler(quiet(upload))
	Download = handler(quiet(download))
	Watch    = handler(quiet(watch))
)

func quiet(serve func(*task) error) func(*task) (any, error) {
	return func(t *task) (any, error) { return nil, serve(t) }
}

func handler(serve func(*task) (any, error)) wire.Handler {
	return wire.Handle(func(call *wire.Call, request Request) (any, error) {
		giveBack, err := sys.Borrow(call)
		if err != nil {
			return nil, err
		}
		t := &task{Call: call, Request: request, giveBack: giveBack}
		defer func() { t.giveBack() }()
		from, _ := shell.Directory("default", t.Start)
		t.Path, t.To = places.Resolve(t.Path, from), places.Resolve(t.To, from)
		value, err := serve(t)
		return value, failureOf(err)
	})
}

// begun tells the host that later commands can no longer change which file is meant.
func (t *task) begun() error { return t.Note(struct{}{}) }

// A call that has begun can't be refused, so it waits for as long as it takes.
func awaitThread() (giveBack func()) {
	for giveBack == nil {
		giveBack, _ = sys.Borrow(context.Background())
	}
	return giveBack
}

// idle lends the thread out until `resume`, so that any number of streams may be open.
func (t *task) idle() (resume func()) {
	t.giveBack()
	return func() { t.giveBack = awaitThread() }
}

// admit is for all that the host sends, since it goes to a disk.
func (t *task) admit(bytes int) error {
	if t.admission == nil {
		t.admission = guard.NewAdmission()
	}
	return t.admission.Admit(bytes)
}

func (t *task) Read(buffer []byte) (int, error) {
	resume := t.idle()
	count, err := t.Input.Read(buffer)
	resume()
	if refusal := t.admit(count); refusal != nil {
		return 0, refusal
	}
	return count, err
}

func (t *task) Write(bytes []byte) (int, error) {
	defer t.idle()()
	return t.Output.Write(bytes)
}

// WriteTo writes the host's frames to a file as they are, with no copy.
func (t *task) WriteTo(file io.Writer) (int64, error) {
	defer t.idle()()
	return t.Input.WriteTo(onThread{t, file})
}

type onThread struct {
	task *task
	file io.Writer
}

func (writer onThread) Write(bytes []byte) (int, error) {
	defer awaitThread()()
	if err := writer.task.admit(len(bytes)); err != nil {
		return 0, err
	}
	return writer.file.Write(bytes)
}
