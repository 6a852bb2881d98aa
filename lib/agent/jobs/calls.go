package jobs

import (
	"context"
	"io"
	"os"
	"slices"
	"syscall"

	"sandkeeper/agent/guard"
	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// Named is a request about one job. The host makes ids of letters and digits.
type Named struct {
	ID record `json:"id"`
}

// StartRequest has the beginning of the command as its title.
type StartRequest struct {
	shell.Request
	Named
	Title string `json:"title"`
}

// Start returns once the job has begun.
func Start(call *wire.Call, request StartRequest) (any, error) { return nil, launch(call, request) }

func launch(ctx context.Context, request StartRequest) error {
	output, outputEnd, err := sys.PipeFrom()
	if err != nil {
		return err
	}
	null, _ := sys.OpenFd(os.DevNull, syscall.O_RDONLY)
	streams := shell.Streams{Input: null, Output: outputEnd, Errors: outputEnd, Others: map[int]int{spareDescriptor: output.Fd}}
	started, err := shell.Start(request.Request, request.ID.mark(), streams)
	_, _ = syscall.Close(null), syscall.Close(outputEnd)
	if err != nil {
		output.Close()
		return err
	}
	defer started.Close()
	running := &job{id: request.ID, title: request.Title, leader: started.Token, output: output, hits: guard.SoFar()}
	if err := running.writeRecord(); err != nil {
		output.Close()
		sys.Remove(request.ID.path(""))
		return err
	}
	running.tend(started.Child)
	// A job that has a record begins, whatever becomes of its host.
	_, _ = started.Begin(context.WithoutCancel(ctx), request.Request, false)
	dropOldRecords(request.ID)
	return nil
}

// List notes each job.
func List(call *wire.Call, _ struct{}) (any, error) {
	type summary struct {
		Named
		Status
		Title string `json:"title"`
		// Failures are a service's failed starts in a row.
		Failures int `json:"failures"`
	}
	for _, id := range records() {
		if err := call.Note(summary{Named{id}, id.status(), id.read("title"), id.failures()}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// StatusOf gives a job's Status.
func StatusOf(_ *wire.Call, job Named) (any, error) { return job.ID.status(), nil }

// Kill gives the Status once the job and all that it started are dead.
func Kill(_ *wire.Call, job Named) (any, error) {
	if user := job.ID.read("user"); user != "" && places.Guest == "" {
		return Status{State: "running", User: user}, nil
	}
	stopRestarting(job.ID)
	end(job.ID.mark(), []record{job.ID})
	return job.ID.status(), nil
}

// EndAll is for before the container is removed. It gives the ids of those that ran.
func EndAll() []record {
	ids := records()
	// One whose record can't be written runs all the same.
	for _, running := range tendedJobs() {
		if !slices.Contains(ids, running.id) {
			ids = append(ids, running.id)
		}
	}
	stopRestarting(ids...)
	return end(allJobsMark(), slices.DeleteFunc(ids, func(id record) bool { return !id.isRunning() }))
}

func end(mark string, ids []record) (ran []record) {
	family := proc.NewFamily(proc.CommandMark(mark), 0)
	for _, id := range ids {
		if running := findTended(id); running != nil {
			running.restore()
			family.LedIfAlive(running.leader)
			defer running.letGo()
		}
		if id.isRunning() {
			_ = sys.Put(id.path("killed"), "")
			// What is beyond our rights ends with the container.
			if proc.MaySignal(id.leader().Pid) {
				family.LedIfAlive(id.leader())
			}
			ran = append(ran, id)
		}
	}
	// One that has ended may have left a daemon.
	if len(ids) > 0 {
		family.End(proc.Grace)
	}
	return ran
}

// LogsRequest asks for the log from an offset on.
type LogsRequest struct {
	Named
	Offset int64 `json:"offset"`
}

// Logs sends the bytes, and says where they start and whether more may come.
func Logs(call *wire.Call, request LogsRequest) (any, error) {
	if running := findTended(request.ID); running != nil {
		running.restore()
	}
	isRunning := request.ID.isRunning()
	text, start := request.ID.readLog(request.Offset)
	_, err := io.WriteString(call.Output, text)
	return map[string]any{"start": start, "isRunning": isRunning}, err
}
