package keeper

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

const (
	// An image with an init of its own may take a while to start the keeper.
	startingTime = 50 * time.Second
	closingTime  = 2 * time.Second
)

var errEnding = errors.New("it is ending")

// Hold tells the keeper that the sandbox is needed, until it is closed.
type Hold struct{ *sys.File }

// Join holds the sandbox. The keeper may be of any version, since they all watch the same FIFO.
func Join(ctx context.Context, graceSeconds int) (*Hold, error) {
	var path string
	if !poll(ctx, startingTime, func() bool { path = findFifo(); return path != "" }) {
		return nil, errors.New("its main process has not started")
	}
	// With the keeper gone, this fails.
	fifo, err := sys.Open(path, syscall.O_WRONLY)
	if err != nil {
		return nil, errEnding
	}
	hold := &Hold{fifo}
	if hold.SetGrace(graceSeconds) != nil || !poll(ctx, closingTime, func() bool { return sys.Text(closingPath(), 1) == "" }) {
		hold.Close()
		return nil, errEnding
	}
	return hold, nil
}

// SetGrace says how long the sandbox is to stay once all holders have left.
func (hold *Hold) SetGrace(seconds int) error {
	_, err := fmt.Fprintln(hold, seconds)
	return err
}

func findFifo() string {
	if sys.IsKind(fifoPath(), syscall.S_IFIFO) {
		return fifoPath()
	}
	for _, process := range proc.List() {
		fifo := proc.Path(process.Pid, "fd/"+strconv.Itoa(fifoDescriptor))
		if sys.IsKind(fifo, syscall.S_IFIFO) && sys.SameFile(proc.Path(process.Pid, "fd/"+strconv.Itoa(folderDescriptor)), places.Run) {
			return fifo
		}
	}
	return ""
}

func poll(ctx context.Context, limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
