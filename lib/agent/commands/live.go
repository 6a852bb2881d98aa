package commands

import (
	"syscall"

	"sandkeeper/agent/guard"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

// StartRequest is a live process.
type StartRequest struct {
	shell.Request
	// ID is the host's name for it in later calls.
	ID       string `json:"id"`
	Terminal *Size  `json:"terminal"`
	// KeepsBackground: its own end kills nothing else.
	KeepsBackground bool `json:"keepsBackground"`
}

// Start notes that the process has begun, and gives its Ending once all that it started is dead too.
func (holder *Holder) Start(call *wire.Call, request StartRequest) (any, error) {
	request.HasInput, request.Command = true, replacingShell(request.Command)
	hits := guard.SoFar()
	process, closeTerminal, err := holder.startLive(call, request)
	if err != nil {
		return nil, err
	}
	defer closeTerminal()
	defer process.leave()
	defer process.withdraw()
	holder.setLive(request.ID, process)
	defer holder.setLive(request.ID, nil)

	_ = call.Note(begun{})
	finishOutput := process.relay(call)
	go process.feed(call)
	go holder.StartAhead(request.Request)
	var ending Ending
	select {
	case <-process.Done:
		ending.Status, ending.Limits = process.Status, hits.Behind(process.Status)
	case <-call.Done():
		ending.IsInterrupted = true
	}
	if ending.IsInterrupted || !request.KeepsBackground {
		ending.HasSurvivors = !process.Family().End(proc.Grace)
	}
	finishOutput()
	walls.TellRefusals(call)
	return ending, nil
}

func (holder *Holder) startLive(call *wire.Call, request StartRequest) (process *piped, closeTerminal func(), err error) {
	if request.Terminal == nil {
		process, _, err = holder.begin(call, request.Request, liveProcess)
		return process, func() {}, err
	}
	if process, closeTerminal, err = startInTerminal(request.Request, holder.name(), *request.Terminal); err == nil {
		process.publish(process.Pid, liveProcess)
		_, _ = process.Begin(call, request.Request, false)
	}
	return process, closeTerminal, err
}

func (holder *Holder) setLive(id string, process *piped) {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	if holder.live[id] = process; process == nil {
		delete(holder.live, id)
	}
}

// findLive gives nil for one that has ended, which refuses nothing.
func (holder *Holder) findLive(id string) *piped {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	if process := holder.live[id]; process != nil && !process.HasEnded() {
		return process
	}
	return nil
}

// SignalRequest has the signal's number on Linux.
type SignalRequest struct {
	ID     string         `json:"id"`
	Signal syscall.Signal `json:"signal"`
}

// Signal sends it to the process's group; or, as a key does, to the one that has its terminal.
func (holder *Holder) Signal(_ *wire.Call, request SignalRequest) (any, error) {
	process := holder.findLive(request.ID)
	if process == nil {
		return nil, nil
	}
	return nil, process.signal(request.Signal)
}

func (process *piped) signal(signal syscall.Signal) error {
	groups := []int{process.Pid}
	if signal == syscall.SIGINT || signal == syscall.SIGQUIT || signal == syscall.SIGTSTP {
		groups = []int{foregroundOf(process.output), process.Pid}
	}
	for _, group := range groups {
		// To kill, -1 would mean everyone.
		if group > 1 && syscall.Kill(-group, signal) == nil {
			return nil
		}
	}
	if err := proc.Signal(process.Pid, signal); err != syscall.ESRCH {
		return err
	}
	return nil
}

// ResizeRequest is for a process with a terminal.
type ResizeRequest struct {
	ID string `json:"id"`
	Size
}

// Resize has the kernel tell the program.
func (holder *Holder) Resize(_ *wire.Call, request ResizeRequest) (any, error) {
	if process := holder.findLive(request.ID); process != nil {
		_ = request.applyTo(process.output)
	}
	return nil, nil
}
