package keeper

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

func open(t *testing.T, settings Settings) *Watch {
	places.Run = t.TempDir()
	watch, err := Open(settings)
	if err != nil {
		t.Fatal(err)
	}
	return watch
}

func join(t *testing.T, graceSeconds int) *Hold {
	hold, err := Join(t.Context(), graceSeconds)
	if err != nil {
		t.Fatal(err)
	}
	return hold
}

func TestAKeeperThatNobodyClaimsEndsAndRefusesLatecomers(t *testing.T) {
	open(t, Settings{Claim: 0}).Keep(func() {})
	if _, err := Join(t.Context(), 0); err != errEnding {
		t.Errorf("got %v", err)
	}
}

func TestAKeeperStaysUntilItsLastHolderHasLeft(t *testing.T) {
	watch, ended := open(t, Settings{Claim: -1}), make(chan struct{})
	first, second := join(t, 0), join(t, 0)
	go func() {
		watch.Keep(func() {})
		close(ended)
	}()
	first.Close()
	// It takes away this flag when it reads a holder's line, which shows that it is still listening.
	_ = sys.Put(closingPath(), "1\n")
	third := join(t, 0)
	select {
	case <-ended:
		t.Fatal("it ended while it was held")
	default:
	}
	second.Close()
	third.Close()
	<-ended
}

func TestTheGraceIsTheLastThatAHolderGaveUnlessItIsFixed(t *testing.T) {
	fixed := 5
	for want, settings := range map[int]Settings{-1: {Claim: 60}, 5: {Claim: 60, Grace: &fixed}} {
		watch := open(t, settings)
		if watch.awaitHolders() || watch.grace != 60 {
			t.Errorf("with no holder yet, the grace is %d", watch.grace)
		}
		hold := join(t, 30)
		_ = hold.SetGrace(-1)
		_, _ = hold.Write([]byte(strings.Repeat("nonsense", 1000) + "\n"))
		hold.Close()
		if !watch.awaitHolders() || watch.grace != want {
			t.Errorf("the grace is %d, want %d", watch.grace, want)
		}
	}
}

func TestAHolderIsRefusedOnceTheKeeperIsGone(t *testing.T) {
	places.Run = t.TempDir()
	if err := syscall.Mkfifo(fifoPath(), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := Join(t.Context(), 0); err != errEnding {
		t.Errorf("got %v", err)
	}
}

func TestOnTheHostOnlyTheSandboxsOwnCommandsAreWork(t *testing.T) {
	places.HostMark = rand.Text()
	defer func() { places.HostMark = "" }()
	work, ours := newUserWork(), "_SANDKEEPER_HOST="+places.HostMark
	for _, each := range []struct {
		marks  []string
		isWork bool
	}{
		{[]string{ours, proc.CommandMark("a")}, true},
		{[]string{ours}, false},
		{[]string{"_SANDKEEPER_HOST=another", proc.CommandMark("a")}, false},
	} {
		process := exec.Command("/bin/sh", "-c", "echo; read -r line")
		process.Env = each.marks
		input, _ := process.StdinPipe()
		output, _ := process.StdoutPipe()
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = output.Read(make([]byte, 1))
		if isBusy, _ := work.look(); isBusy != each.isWork {
			t.Errorf("with %v it is busy: %v", each.marks, isBusy)
		}
		input.Close()
		_ = process.Wait()
	}
}
