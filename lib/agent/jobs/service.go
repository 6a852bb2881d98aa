package jobs

import (
	"context"
	"strings"
	"sync"
	"time"

	"sandkeeper/agent/duty"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

const (
	// The ids of services begin so. Those of other jobs begin with a time.
	servicePrefix = "000serv"
	firstPause    = 250 * time.Millisecond
	longestPause  = 30 * time.Second
	// A run of this length was no failed start.
	steadyTime = 10 * time.Second
	watchTime  = time.Second
)

// service is a job that is started again when it ends, until it is killed.
type service struct {
	stop context.CancelFunc
	// Of the starts in a row that did not last. It is guarded by services.
	failures int
}

// Its lock is held while a service is started, so that no kill can miss one.
var services = struct {
	sync.Mutex
	byID map[record]*service
}{byID: map[record]*service{}}

func (id record) isService() bool { return strings.HasPrefix(string(id), servicePrefix) }

// ServeRequest names a service. Its id changes with its command.
type ServeRequest struct {
	StartRequest
	// Restarts is false for one that is only to be tried.
	Restarts bool `json:"restarts"`
}

// Serve starts a service, unless it runs or is waiting to be started again.
func Serve(call *wire.Call, request ServeRequest) (any, error) {
	services.Lock()
	defer services.Unlock()
	if services.byID[request.ID] != nil {
		return nil, nil
	}
	if err := request.start(call); err != nil || !request.Restarts {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	kept := &service{stop: stop}
	services.byID[request.ID] = kept
	done := duty.Take()
	go func() {
		defer done()
		kept.keep(ctx, request)
	}()
	return nil, nil
}

func (request ServeRequest) start(ctx context.Context) error {
	if request.ID.isRunning() {
		return nil
	}
	sys.Remove(request.ID.path("killed"))
	sys.Remove(request.ID.path("exit"))
	return launch(ctx, request.StartRequest)
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (kept *service) keep(ctx context.Context, request ServeRequest) {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		outlast(ctx, request.ID)
		services.Lock()
		if kept.failures++; time.Since(began) > steadyTime {
			kept.failures, pause = 0, firstPause
		}
		services.Unlock()
		sleep(ctx, pause)
		services.Lock()
		if ctx.Err() == nil {
			_ = request.start(ctx)
		}
		services.Unlock()
	}
}

// outlast kills what the service leaves behind, which might hold its port.
func outlast(ctx context.Context, id record) {
	running := findTended(id)
	if running != nil && running.child != nil {
		<-running.child.Done
	}
	for id.leader().IsAlive() && ctx.Err() == nil {
		sleep(ctx, watchTime)
	}
	if ctx.Err() != nil {
		return
	}
	family := proc.NewFamily(proc.CommandMark(id.mark()), 0)
	if running != nil {
		defer running.letGo()
		family.Led(running.leader)
	}
	family.End(proc.Grace)
}

func stopRestarting(ids ...record) {
	services.Lock()
	defer services.Unlock()
	for _, id := range ids {
		if kept := services.byID[id]; kept != nil {
			kept.stop()
			delete(services.byID, id)
		}
	}
}

func (id record) failures() int {
	services.Lock()
	defer services.Unlock()
	if kept := services.byID[id]; kept != nil {
		return kept.failures
	}
	return 0
}

// ServiceTest gives the test for a process of a service. A server may write over its own environment, hence the sessions.
func ServiceTest() func(proc.Process) bool {
	sessions := map[int]bool{}
	for _, name := range sys.Names(jobsFolder()) {
		if id := record(name); id.isService() && id.leader().IsAlive() {
			sessions[id.leader().Pid] = true
		}
	}
	return func(process proc.Process) bool {
		return sessions[process.Session] || proc.Carries(process.Pid, proc.CommandMark(allJobsMark()+servicePrefix))
	}
}
