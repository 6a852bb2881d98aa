package project

import (
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/files"
	"sandkeeper/agent/sys"
)

const (
	maxNoteBytes = 4096
	retryTime    = 20 * time.Millisecond
)

func mountedIn(work string) (paths []string) {
	points, _ := sys.MountPoints()
	for point := range points {
		if path, isInside := strings.CutPrefix(point, work+"/"); isInside {
			paths = append(paths, path)
		}
	}
	return paths
}

// Lock keeps other hosts out until its input ends, or its host does. Once it has the lock, it says what is there.
var Lock = files.Serve(func(t files.Task, work, folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	lock, err := os.OpenFile(folder+"/lock", os.O_RDONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer lock.Close()
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		if t.Idle(func() { time.Sleep(retryTime) }); t.Err() != nil {
			return t.Err()
		}
	}
	// A child that is just being started shares the descriptor, so closing it may not be enough.
	defer syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	state := map[string]any{"note": sys.Text(folder+"/note", maxNoteBytes), "isEmpty": len(sys.Names(work)) == 0, "mounted": mountedIn(work)}
	if err := t.Note(state); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, t.Question())
	return err
})
