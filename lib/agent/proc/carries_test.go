package proc

import (
	"os"
	"syscall"
	"testing"
)

func TestAProcessCarriesItsMarkThroughEveryExec(t *testing.T) {
	const script = `exec /bin/sh -c "$0" "$0"`
	WatchChildren()
	attributes := &syscall.ProcAttr{Env: append(os.Environ(), "MARK=mine")}
	child, err := Start("/bin/sh", []string{"sh", "-c", script, script}, attributes)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Kill(child.Pid, syscall.SIGKILL)
	for look := range 2000 {
		if !Carries(child.Pid, "MARK=mine") {
			t.Fatalf("look %d missed the mark", look)
		}
	}
	if Carries(child.Pid, "MARK=other") {
		t.Fatal("it carries another's mark")
	}
}
