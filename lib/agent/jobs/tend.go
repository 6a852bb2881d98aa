package jobs

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/duty"
	"sandkeeper/agent/guard"
	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// Under this number a job holds the reading end of its own output. So an agent's death gives it no SIGPIPE, and the next
// agent can take the log up.
const spareDescriptor = 99

// job is one that runs under this agent. It does until it, and everything that holds its output, has ended.
type job struct {
	id     record
	title  string
	leader proc.Token
	child  *proc.Child
	output *sys.File
	done   chan struct{}
	hits   guard.Hits

	mutex sync.Mutex
	log   *log
}

var tended = struct {
	sync.Mutex
	byID map[record]*job
}{byID: map[record]*job{}}

func findTended(id record) *job {
	tended.Lock()
	defer tended.Unlock()
	return tended.byID[id]
}

func tendedJobs() []*job {
	tended.Lock()
	defer tended.Unlock()
	return slices.Collect(maps.Values(tended.byID))
}

// The leader comes last, since a record counts once it has one.
func (running *job) writeRecord() error {
	self, _ := proc.Find(os.Getpid())
	return errors.Join(
		sys.Put(running.id.path("title"), running.title),
		running.noteUser(),
		sys.Put(running.id.path("agent"), self.Token.String()),
		sys.Put(running.id.path("leader"), running.leader.String()+"\n"),
	)
}

func (running *job) noteUser() error {
	if places.Guest == "" {
		return nil
	}
	return sys.Put(running.id.path("user"), places.Guest)
}

// restore writes the record again if a command has deleted it.
func (running *job) restore() {
	running.mutex.Lock()
	defer running.mutex.Unlock()
	running.restoreLocked()
}

func (running *job) restoreLocked() {
	if !sys.Exists(running.id.path("leader")) {
		running.log.restore()
		_ = running.writeRecord()
	}
}

func (running *job) keep(bytes []byte) {
	running.mutex.Lock()
	defer running.mutex.Unlock()
	if running.log.needsSegment() {
		running.restoreLocked()
	}
	running.log.add(bytes)
}

// tend keeps the log until the job's end. Without a child, which only its own agent has, the exit code is lost.
func (running *job) tend(child *proc.Child) {
	running.child, running.log, running.done = child, openLog(running.id), make(chan struct{})
	tended.Lock()
	tended.byID[running.id] = running
	tended.Unlock()
	done := duty.Take()
	go func() {
		defer done()
		running.output.Each(running.keep)
		running.output.Drain(running.keep)
		running.output.Close()
		if child != nil {
			<-child.Done
		}
		running.restore()
		if child != nil {
			if limits := running.hits.Behind(child.Status); len(limits) > 0 {
				_ = sys.Put(running.id.path("limits"), strings.Join(limits, " "))
			}
			_ = sys.Put(running.id.path("exit"), strconv.Itoa(child.Status)+"\n")
		} else {
			sys.Remove(running.id.path("agent"))
		}
		tended.Lock()
		delete(tended.byID, running.id)
		tended.Unlock()
		running.mutex.Lock()
		running.log.close()
		running.mutex.Unlock()
		close(running.done)
	}()
}

// letGo is for a job that has been killed: what hides from that may still hold its output.
func (running *job) letGo() {
	running.output.StopReading()
	select {
	case <-running.done:
	case <-time.After(time.Second):
	}
}

// Adopt takes up the logs of the jobs whose agent has died.
func Adopt() {
	for _, id := range records() {
		agent, leader := proc.ParseToken(id.read("agent")), id.leader()
		pipe := proc.Path(leader.Pid, "fd/"+strconv.Itoa(spareDescriptor))
		if id.read("user") != places.Guest || agent.Pid == 0 || agent.IsAlive() || !leader.IsAlive() || !sys.IsKind(pipe, syscall.S_IFIFO) {
			continue
		}
		if output, err := sys.Open(pipe, syscall.O_RDONLY); err == nil {
			orphan := &job{id: id, title: id.read("title"), leader: leader, output: output}
			_ = orphan.writeRecord()
			orphan.tend(nil)
		}
	}
}
