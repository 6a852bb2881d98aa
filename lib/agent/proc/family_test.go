package proc

import (
	"bufio"
	"crypto/rand"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

// start runs a script in a session of its own, with a new mark.
func start(t *testing.T, script string) (*Child, *Family, *bufio.Reader) {
	WatchChildren()
	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer to.Close()
	mark := CommandMark(rand.Text())
	attributes := &syscall.ProcAttr{
		Env:   []string{mark, "PATH=/usr/bin:/bin"},
		Files: []uintptr{0, to.Fd(), 2},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	child, err := Start("/bin/sh", []string{"sh", "-c", script}, attributes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		NewFamily(mark, child.Started).LedIfAlive(child.Token).End(0)
		from.Close()
	})
	return child, NewFamily(mark, child.Started).Led(child.Token), bufio.NewReader(from)
}

func announced(t *testing.T, output *bufio.Reader) Token {
	line, _ := output.ReadString('\n')
	process, isAlive := Find(int(number(strings.TrimSpace(line))))
	if !isAlive {
		t.Fatalf("%q is not a live process", line)
	}
	return process.Token
}

const sleeper = `sh -c 'echo $$; exec sleep 600'`

func TestEndKillsTheWholeFamilyAndNobodyElse(t *testing.T) {
	for name, script := range map[string]string{
		"a child without the mark":          "setsid env -i " + sleeper + " & wait",
		"an orphan in the session":          "(env -i " + sleeper + " &); exec sleep 600",
		"a daemon that has only the mark":   "(setsid " + sleeper + " &); exec sleep 600",
		"one that ignores TERM":             "trap '' TERM; " + sleeper + " & wait",
		"one whose leader has already gone": "env -i " + sleeper + " &",
	} {
		t.Run(name, func(t *testing.T) {
			leader, family, output := start(t, script)
			member := announced(t, output)
			stranger, _, _ := start(t, "exec sleep 600")
			if !family.End(Grace) || member.IsAlive() || leader.IsAlive() {
				t.Error("some of the family is left")
			}
			if !stranger.IsAlive() {
				t.Error("a stranger was killed")
			}
		})
	}
}

func TestEndCatchesAFamilyThatKeepsForking(t *testing.T) {
	_, family, output := start(t, "trap '' TERM; echo $$; while :; do (setsid sleep 600 &); sleep 0.05; done")
	announced(t, output)
	if !family.End(Grace) {
		t.Fatal("it reported survivors")
	}
	// The pipe ends only when the last of them has.
	_, _ = io.ReadAll(output)
}

func TestTheGraceLetsAProcessTidyUp(t *testing.T) {
	child, family, output := start(t, "trap 'echo tidied; exit 3' TERM; "+sleeper+" & wait")
	announced(t, output)
	family.End(100 * Grace)
	rest, _ := io.ReadAll(output)
	if <-child.Done; string(rest) != "tidied\n" || child.Status != 3 {
		t.Errorf("it printed %q, and ended with %d", rest, child.Status)
	}
}

func TestWithNoGraceTheStatusIsThatOfKill(t *testing.T) {
	child, family, _ := start(t, "exec sleep 600")
	family.End(0)
	if <-child.Done; child.Status != 128+9 {
		t.Errorf("it ended with %d", child.Status)
	}
}

func TestATokenIsNotThatOfAnotherProcessWithItsPid(t *testing.T) {
	child, _, _ := start(t, "exec sleep 600")
	if !ParseToken(child.Token.String() + "\n").IsAlive() {
		t.Error("its own token is not alive")
	}
	for _, other := range []Token{{child.Pid, child.Started + 1}, ParseToken(""), ParseToken("-1:0")} {
		if other.IsAlive() {
			t.Errorf("%v is alive", other)
		}
	}
}

func TestAProcessNameMayHoldAnything(t *testing.T) {
	const name = "a) Z 1 (b\n"
	process, ok := parseStat("42 (" + name + ") S 7 42 41 0 -1 64 0 0 0 0 1 2 3 4 20 0 5 0 999 0 6 0 0 0 0 0 0 0 0 8 0\n")
	want := Process{
		Token: Token{42, 999}, Name: name, State: 'S', Parent: 7, Session: 41, Flags: 64,
		Ticks: 3, ChildTicks: 7, Threads: 5, Pages: 6, IgnoredSignals: 8,
	}
	if !ok || process != want {
		t.Errorf("got %#v", process)
	}
}
