package proc

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Vacate does what the end of a container would, where the service's own processes must go on: it kills all that has
// started since that tick, but for this process and those that it descends from.
func Vacate(since uint64) error {
	spared := map[int]bool{1: true}
	for process, isAlive := Find(os.Getpid()); isAlive && !spared[process.Pid]; process, isAlive = Find(process.Parent) {
		spared[process.Pid] = true
	}
	for range 500 {
		isEmpty := true
		for _, process := range List() {
			if process.Started >= since && !spared[process.Pid] {
				isEmpty = false
				_ = syscall.Kill(process.Pid, syscall.SIGKILL)
			}
		}
		if isEmpty {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("some of its processes could not be ended")
}
