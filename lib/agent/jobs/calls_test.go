package jobs

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
	"sandkeeper/agent/wire/wiretest"
)

func connect(t *testing.T) *wiretest.Host {
	proc.WatchChildren()
	t.Cleanup(func() { EndAll() })
	return wiretest.Connect(t, wire.Handlers{"start": wire.Handle(Start), "kill": wire.Handle(Kill), "logs": wire.Handle(Logs)})
}

func start(host *wiretest.Host, id record, command string) {
	host.Begin("start", StartRequest{Request: shell.Request{Command: command, Start: "/workspace"}, Named: Named{id}}).Result(nil)
}

func awaitEnd(id record) Status {
	for id.isRunning() {
		time.Sleep(time.Millisecond)
	}
	return id.status()
}

func TestAJobsLogAndStatusOutlastIt(t *testing.T) {
	for name, middle := range map[string]string{"as it is": ":", "though it deletes its record": `rm -r "$_sk_kept/jobs"`} {
		t.Run(name, func(t *testing.T) {
			useScratchPlaces(t)
			host := connect(t)
			start(host, "a", "echo out; "+middle+"; echo err >&2; exit 3")
			if status := awaitEnd("a"); status.State != "exited" || status.ExitCode != 3 {
				t.Errorf("got %+v", status)
			}
			heard := host.Begin("logs", LogsRequest{Named{"a"}, 1}).Result(nil)
			if heard.Output != "ut\nerr\n" || string(heard.Value) != `{"isRunning":false,"start":1}` {
				t.Errorf("got %q and %s", heard.Output, heard.Value)
			}
		})
	}
}

func TestAJobOutlivesItsHostUntilItIsKilled(t *testing.T) {
	useScratchPlaces(t)
	first := connect(t)
	start(first, "a", "sleep 600")
	start(first, "b", "sleep 600")
	first.HangUp()
	var status Status
	connect(t).Begin("kill", Named{"a"}).Result(&status)
	if status.State != "killed" || record("a").leader().IsAlive() {
		t.Errorf("got %+v", status)
	}
	if ran := EndAll(); !slices.Equal(ran, []record{"b"}) {
		t.Errorf("these were left: %v", ran)
	}
}

func TestOnlyTheNewestEndedJobsAreKept(t *testing.T) {
	useScratchPlaces(t)
	for number := range keptEnded + 2 {
		_ = sys.Put(record(fmt.Sprintf("a%02d", number)).path("leader"), "0:0")
	}
	start(connect(t), "b", "sleep 600")
	if kept := records(); len(kept) != keptEnded+1 || kept[0] != "a02" || kept[0].status().State != "lost" {
		t.Errorf("it has %v", kept)
	}
}
