package commands

import (
	"sandkeeper/agent/guard"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

// A shell can go down without end, and a result has a limit.
const maxToldPathBytes = 16 << 10

// RunRequest is a command.
type RunRequest struct {
	shell.Request
	// HasDiskQuota: the container's own disk has a size, which nothing inside it can tell.
	HasDiskQuota bool `json:"hasDiskQuota"`
}

// Ending is how a command or a live process ended.
type Ending struct {
	Status int `json:"status"`
	// IsInterrupted: it was killed, at this holder's word or another's.
	IsInterrupted bool   `json:"isInterrupted,omitempty"`
	HasSurvivors  bool   `json:"hasSurvivors,omitempty"`
	Cwd           string `json:"cwd,omitempty"`
	// Limits are those that were hit, and Full the folders that have no room.
	Limits []string `json:"limits,omitempty"`
	Full   []string `json:"full,omitempty"`
	shell.Saving
}

type begun struct {
	Cwd string `json:"cwd"`
}

// begin gives a shell that has begun the command, unless it has ended or the call has.
func (holder *Holder) begin(call *wire.Call, request shell.Request, kind string) (command *piped, directory string, err error) {
	if command = holder.takeSpare(request); command != nil {
		command.publish(command.Pid, kind)
		if directory, err = command.Begin(call, request, kind == usersCommand); err == nil || call.Err() != nil {
			return command, directory, nil
		}
		// Something has killed it while it waited.
		command.withdraw()
		command.abandon()
	}
	if command, err = startPiped(request, holder.name()); err != nil {
		return nil, "", err
	}
	command.publish(command.Pid, kind)
	directory, _ = command.Begin(call, request, kind == usersCommand)
	return command, directory, nil
}

// Run notes the directory that the command has begun in. If it fails, the command has not begun.
func (holder *Holder) Run(call *wire.Call, request RunRequest) (any, error) {
	hits := guard.SoFar()
	command, directory, err := holder.begin(call, request.Request, usersCommand)
	if err != nil {
		return nil, err
	}
	_ = call.Note(begun{directory})
	finishOutput := command.relay(call)
	if request.HasInput {
		go command.feed(call)
	}
	ending := Ending{Cwd: command.AwaitEnd(call)}
	if command.HasEnded() {
		command.awaitFilters(call, request.Command)
	}
	if ending.IsInterrupted = call.Err() != nil || command.wasInterrupted(); ending.IsInterrupted {
		ending.Cwd, ending.HasSurvivors = "", !command.Family().End(proc.Grace)
	} else if ending.Status = command.Status; ending.Cwd != "" {
		ending.Saving = command.Save(request.Request, ending.Cwd)
	}
	finishOutput()
	walls.TellRefusals(call)
	ending.Cwd = ending.Cwd[:min(len(ending.Cwd), maxToldPathBytes)]
	guard.Settle()
	ending.Limits, ending.Full = hits.Since(), fullFolders(request.HasDiskQuota)
	command.finish()
	call.Afterwards(func() {
		command.withdraw()
		command.leave()
		holder.StartAhead(request.Request)
	})
	return ending, nil
}
