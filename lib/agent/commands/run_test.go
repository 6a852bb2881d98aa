package commands

import (
	"crypto/rand"
	"strconv"
	"strings"
	"testing"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/wire"
	"sandkeeper/agent/wire/wiretest"
)

func useScratchPlaces(t *testing.T) {
	places.Run, places.OwnDisk, places.Workspace = t.TempDir(), t.TempDir(), t.TempDir()
}

func connect(t *testing.T) (*wiretest.Host, *Holder) {
	proc.WatchChildren()
	holder := NewHolder()
	holder.Name(rand.Text())
	t.Cleanup(holder.Close)
	return wiretest.Connect(t, wire.Handlers{
		"run":    wire.Handle(holder.Run),
		"start":  wire.Handle(holder.Start),
		"signal": wire.Handle(holder.Signal),
		"resize": wire.Handle(holder.Resize),
	}), holder
}

func newSandbox(t *testing.T) *wiretest.Host {
	useScratchPlaces(t)
	host, _ := connect(t)
	return host
}

func command(text string) shell.Request {
	return shell.Request{Command: text, Start: "/workspace", Shell: "main", Saves: true}
}

// announced is the process whose pid the call prints first.
func announced(t *testing.T, call *wiretest.Call) proc.Token {
	t.Helper()
	heard := call.Until(func(heard wiretest.Heard) bool { return strings.Contains(heard.Output, "\n") })
	pid, _ := strconv.Atoi(strings.Fields(heard.Output)[0])
	process, isAlive := proc.Find(pid)
	if !isAlive {
		t.Fatalf("%q is not a live process", heard.Output)
	}
	return process.Token
}

func TestACommandGivesItsOutputStatusAndDirectoryAndTheNextGoesOnFromThere(t *testing.T) {
	host := newSandbox(t)
	var ending Ending
	heard := host.Begin("run", command("mkdir app; cd app; A=kept; echo out; echo err >&2; exit 7")).Result(&ending)
	if heard.Output != "out\n" || heard.Errors != "err\n" || ending.Status != 7 || ending.Cwd != places.Workspace+"/app" {
		t.Errorf("got %+v and %+v", heard, ending)
	}
	heard = host.Begin("run", command("echo $A")).Result(nil)
	if heard.Output != "kept\n" || heard.Notes[0] != `{"cwd":"`+ending.Cwd+`"}` {
		t.Errorf("got %+v", heard)
	}
}

func TestInputReachesACommandAndWithoutAnyItReadsNothing(t *testing.T) {
	host, request := newSandbox(t), command("cat")
	if heard := host.Begin("run", request).Result(nil); heard.Output != "" {
		t.Errorf("got %q", heard.Output)
	}
	request.HasInput = true
	call := host.Begin("run", request)
	call.Write("a\x00\xff")
	call.End()
	if heard := call.Result(nil); heard.Output != "a\x00\xff" {
		t.Errorf("got %q", heard.Output)
	}
}

func TestOutputOfSeveralWindowsArrivesWhole(t *testing.T) {
	heard := newSandbox(t).Begin("run", command("head -c 3000000 /dev/zero; echo end")).Result(nil)
	if heard.Output != strings.Repeat("\x00", 3000000)+"end\n" {
		t.Errorf("got %d bytes", len(heard.Output))
	}
}

func TestOutputThatIsStillInAFilterIsWaitedFor(t *testing.T) {
	if heard := newSandbox(t).Begin("run", command("exec > >(sleep 0.2; cat); echo late")).Result(nil); heard.Output != "late\n" {
		t.Errorf("got %q", heard.Output)
	}
}

func TestAnInterruptedCommandLeavesNoProcessAndNoState(t *testing.T) {
	for name, interrupt := range map[string]func(*testing.T, *wiretest.Call){
		"stopped": func(_ *testing.T, call *wiretest.Call) { call.Stop() },
		"dropped": func(_ *testing.T, call *wiretest.Call) { call.Drop() },
		"by another holder": func(t *testing.T, _ *wiretest.Call) {
			if _, other := connect(t); other.InterruptOthers() != (Interruption{Count: 1}) {
				t.Error("it should have killed one command")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			host := newSandbox(t)
			call := host.Begin("run", command("A=lost; sleep 600 & echo $!; wait"))
			child := announced(t, call)
			interrupt(t, call)
			var ending Ending
			if call.Result(&ending); !ending.IsInterrupted || ending.HasSurvivors || child.IsAlive() {
				t.Errorf("got %+v, with the child alive: %v", ending, child.IsAlive())
			}
			if heard := host.Begin("run", command("echo ${A-unset}")).Result(nil); heard.Output != "unset\n" {
				t.Errorf("got %q", heard.Output)
			}
		})
	}
}

func TestAHangUpKillsWhatRunsButNotWhatAnEndedCommandLeft(t *testing.T) {
	host := newSandbox(t)
	ended := host.Begin("run", command("sleep 600 & echo $!"))
	ended.Result(nil)
	left := announced(t, ended)
	defer proc.Signal(left.Pid, 9)
	running := announced(t, host.Begin("run", command("sleep 600 & echo $!; wait")))
	if host.HangUp(); running.IsAlive() || !left.IsAlive() {
		t.Errorf("alive: the running one %v, the one left %v", running.IsAlive(), left.IsAlive())
	}
}

func TestACommandThatEndsInADirectoryTooLongToTellStillGivesItsStatus(t *testing.T) {
	// Each of these characters takes six bytes in JSON.
	levels := strings.Repeat(strings.Repeat("<", 250)+"/", 15)
	descend := "d='" + levels + "'\n" + strings.Repeat("mkdir -p $d && cd -P $d\n", 50)
	var ending Ending
	if newSandbox(t).Begin("run", command(descend+"exit 7")).Result(&ending); ending.Status != 7 || len(ending.Cwd) != maxToldPathBytes {
		t.Errorf("got %d, and a directory of %d bytes", ending.Status, len(ending.Cwd))
	}
}
