// Package keeper is the container's main process: it ends, and the container with it, once nobody needs the sandbox.
//
// Each holder keeps a FIFO open, so the kernel reports the last one's end however it came. A line that a holder writes
// there gives the seconds to wait after that; -1 is for ever.
package keeper

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/walls"
)

// A holder looks for these descriptors of the keeper's if a command has deleted the FIFO.
const (
	fifoDescriptor   = 7
	folderDescriptor = 8
)

func fifoPath() string    { return places.Run + "/hold" }
func closingPath() string { return places.Run + "/closing" }

// Settings are in seconds, where -1 is for ever.
type Settings struct {
	// Claim is how long it waits for its first holder.
	Claim int `json:"claim"`
	// Grace is how long it stays once its holders have left. Nil: as long as the last of them says.
	Grace *int `json:"grace"`
	// Lingers: a live process of the user's keeps it up.
	Lingers bool `json:"lingers"`
}

// Watch is a keeper that holders can find.
type Watch struct {
	settings Settings
	holders  *bufio.Reader
	grace    int
	work     *userWork
}

// Open makes the FIFO. No command can start before that, so none is mistaken for a service of the image.
func Open(settings Settings) (*Watch, error) {
	watch := &Watch{settings: settings, grace: settings.Claim, work: newUserWork()}
	// Under another name until it is open, or a holder could find it without a reader and give up.
	draft := fifoPath() + ".new"
	if err := syscall.Mkfifo(draft, 0o666); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: draft, Err: err}
	}
	_ = os.Chmod(draft, 0o666)
	fifo, err := openAs(draft, fifoDescriptor)
	if err != nil {
		return nil, err
	}
	_, _ = openAs(places.Run, folderDescriptor)
	walls.LendLog()
	_ = syscall.SetNonblock(fifo, false)
	watch.holders = bufio.NewReader(os.NewFile(uintptr(fifo), fifoPath()))
	return watch, os.Rename(draft, fifoPath())
}

func openAs(path string, descriptor uintptr) (int, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil || fd == int(descriptor) {
		return fd, err
	}
	defer syscall.Close(fd)
	moved, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_DUPFD_CLOEXEC, descriptor)
	if errno != 0 {
		return -1, errno
	}
	return int(moved), nil
}

// awaitHolders blocks while there are any. It says whether one has come since the last call.
func (watch *Watch) awaitHolders() (came bool) {
	for {
		line, err := watch.holders.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull {
			return came
		}
		came = true
		_ = os.Truncate(closingPath(), 0)
		if seconds, err := strconv.Atoi(strings.TrimSpace(string(line))); err == nil {
			watch.grace = seconds
			if watch.settings.Grace != nil {
				watch.grace = *watch.settings.Grace
			}
		}
	}
}

// Keep returns once the sandbox is to end. It calls whenLeftBusy each time that it finds work which nobody holds.
func (watch *Watch) Keep(whenLeftBusy func()) {
	// Time is counted in sleeps, which no change of the clock can shorten.
	for idle := 0; ; {
		if watch.awaitHolders() {
			idle = 0
		}
		isUnsure := false
		if watch.settings.Lingers {
			var isBusy bool
			if isBusy, isUnsure = watch.work.look(); isBusy {
				idle = -1
				whenLeftBusy()
			}
		}
		if watch.grace >= 0 && idle >= watch.grace && !isUnsure {
			// A holder announces itself and then reads this flag; we raise it and then look for holders. One sees the other.
			_ = os.WriteFile(closingPath(), []byte("1\n"), 0o644)
			if !watch.awaitHolders() {
				return
			}
			idle = 0
			continue
		}
		tick := 10
		if watch.grace >= 0 && watch.grace-idle < 120 {
			tick = 1
		}
		time.Sleep(time.Duration(tick) * time.Second)
		idle += tick
	}
}
