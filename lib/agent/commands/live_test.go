package commands

import (
	"strings"
	"syscall"
	"testing"

	"sandkeeper/agent/wire/wiretest"
)

func live(text string, terminal *Size) StartRequest {
	request := StartRequest{Request: command(text), ID: "one", Terminal: terminal}
	request.Saves = false
	return request
}

func printed(text string) func(wiretest.Heard) bool {
	return func(heard wiretest.Heard) bool { return strings.Contains(heard.Output, text) }
}

func TestOnlyAProgramAndItsArgumentsCountAsLone(t *testing.T) {
	for text, isLone := range map[string]bool{
		"node server.js":              true,
		"  ./run --flag='a; b' \"|\"": true,
		"'my program' >log 2>&1":      true,
		`echo a\;b $HOME`:             true,
		"a; b":                        false,
		"a && b":                      false,
		"a | b":                       false,
		"a &":                         false,
		"a\nb":                        false,
		"a # comment":                 false,
		"a $(b)":                      false,
		"a \"`b`\"":                   false,
		"a 'unclosed":                 false,
		"A=1 a":                       false,
		"(a)":                         false,
		"":                            false,
	} {
		if got := replacingShell(text) != text; got != isLone {
			t.Errorf("%q is lone: %v", text, got)
		}
	}
}

func TestALoneProgramHandlesItsOwnSignals(t *testing.T) {
	host := newSandbox(t)
	call := host.Begin("start", live(`sh -c 'trap "exit 5" TERM; echo ready; while :; do sleep 0.05; done'`, nil))
	call.Until(printed("ready"))
	host.Begin("signal", SignalRequest{ID: "one", Signal: syscall.SIGTERM}).Result(nil)
	var ending Ending
	if call.Result(&ending); ending.Status != 5 {
		t.Errorf("got %+v", ending)
	}
}

func TestALoneBuiltinOrFunctionStaysInTheShell(t *testing.T) {
	host := newSandbox(t)
	host.Begin("run", command("cat() { echo function; }")).Result(nil)
	for text, want := range map[string]string{"cat": "function\n", "type -t cd": "builtin\n"} {
		if heard := host.Begin("start", live(text, nil)).Result(nil); heard.Output != want {
			t.Errorf("%s: got %+v", text, heard)
		}
	}
}

func TestALiveProcessTakesItsChildrenWithIt(t *testing.T) {
	call := newSandbox(t).Begin("start", live("sleep 600 & echo $!; read -r line", nil))
	child := announced(t, call)
	call.End()
	if call.Result(nil); child.IsAlive() {
		t.Error("its child is alive")
	}
}

func TestATerminalHasItsSizeAndCanBeResized(t *testing.T) {
	host := newSandbox(t)
	call := host.Begin("start", live("stty size; read -r line; stty size", &Size{Cols: 80, Rows: 24}))
	call.Until(printed("24 80\r\n"))
	host.Begin("resize", ResizeRequest{ID: "one", Size: Size{Cols: 100, Rows: 30}}).Result(nil)
	call.Write("typed\n")
	if heard := call.Result(nil); heard.Output != "24 80\r\ntyped\r\n30 100\r\n" {
		t.Errorf("got %q", heard.Output)
	}
}
