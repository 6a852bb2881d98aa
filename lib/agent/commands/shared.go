package commands

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"sandkeeper/agent/duty"
	"sandkeeper/agent/guard"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

const mostShared = 1024

// SharedRequest is a process that belongs to the sandbox, and to no connection.
type SharedRequest struct {
	StartRequest
	Label string `json:"label"`
	// TimeoutMs is 0 for none.
	TimeoutMs int64 `json:"timeoutMs"`
}

// SharedEnding is an Ending that may be the timeout's.
type SharedEnding struct {
	Ending
	IsTimeout bool `json:"isTimeout,omitempty"`
}

type shared struct {
	*piped
	audience audience
	label    string
	kill     context.CancelFunc
	// It holds one token, which a writer of input takes.
	inputTurn chan struct{}
	// ending is set once this is closed.
	over   chan struct{}
	ending SharedEnding
}

type sharedNote struct {
	Pid   int    `json:"pid"`
	Label string `json:"label,omitempty"`
}

var (
	// By pid.
	allShared   sync.Map
	sharedCount atomic.Int32
)

// StartShared goes on as Attach, which misses no output. Once the process has begun, the call's end does not end it.
func (holder *Holder) StartShared(call *wire.Call, request SharedRequest) (any, error) {
	if sharedCount.Add(1) > mostShared {
		sharedCount.Add(-1)
		return nil, &wire.Failure{Code: "too-many", Message: "too many shared processes"}
	}
	request.HasInput, request.Command = request.HasInput || request.Terminal != nil, replacingShell(request.Command)
	hits := guard.SoFar()
	started, closeTerminal, err := holder.startLive(call, request.StartRequest)
	if err != nil {
		sharedCount.Add(-1)
		return nil, err
	}
	life, kill := lifeOf(request.TimeoutMs)
	if call.Err() != nil {
		kill()
	}
	process := &shared{piped: started, label: request.Label, kill: kill, inputTurn: make(chan struct{}, 1), over: make(chan struct{})}
	process.audience.listeners = map[*listener]bool{}
	if request.HasInput {
		process.inputTurn <- struct{}{}
	} else {
		close(process.inputTurn)
	}
	leave := process.audience.join(call)
	allShared.Store(process.Pid, process)
	_ = call.Note(sharedNote{Pid: process.Pid})
	done := duty.Take()
	go func() {
		defer done()
		defer closeTerminal()
		process.watch(life, hits.Behind)
	}()
	go holder.StartAhead(request.Request)
	return process.attend(call, leave)
}

func lifeOf(timeoutMs int64) (context.Context, context.CancelFunc) {
	if timeoutMs > 0 {
		return context.WithTimeout(context.Background(), time.Duration(timeoutMs)*time.Millisecond)
	}
	return context.WithCancel(context.Background())
}

func (process *shared) watch(life context.Context, limitsBehind func(status int) []string) {
	defer process.kill()
	finishOutput := process.audience.relay(process.piped)
	select {
	case <-process.Done:
		process.ending.Status, process.ending.Limits = process.Status, limitsBehind(process.Status)
	case <-life.Done():
		process.ending.IsInterrupted, process.ending.IsTimeout = true, life.Err() == context.DeadlineExceeded
		process.ending.HasSurvivors = !process.Family().End(0)
	}
	allShared.CompareAndDelete(process.Pid, process)
	sharedCount.Add(-1)
	finishOutput()
	process.finish()
	close(process.over)
	process.withdraw()
	process.leave()
}

func (process *shared) attend(call *wire.Call, leave func()) (any, error) {
	defer leave()
	select {
	case <-process.over:
		walls.TellRefusals(call)
		return process.ending, nil
	case <-call.Done():
		return nil, call.Err()
	}
}
