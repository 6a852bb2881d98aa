package server

import (
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"sandkeeper/agent/duty"
	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// DN_ATTRIB and DN_MULTISHOT.
const everyChangeOfMode = 0x20 | 0x80000000

// answerDoor connects to each socket that a host on this machine opens in the door. So the folder can be read-only.
func answerDoor() {
	door, err := sys.OpenFd(places.Door, syscall.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return
	}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGIO)
	// dnotify, since one user may have only 128 inotify instances on the whole machine. A host changes its socket's mode
	// once it listens.
	if _, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(door), syscall.F_NOTIFY, everyChangeOfMode); errno != 0 {
		return
	}
	for answered := map[string]bool{}; ; <-changed {
		earlier := answered
		answered = map[string]bool{}
		for _, name := range sys.Names(places.Door) {
			answered[name] = earlier[name] || strings.HasPrefix(name, places.Build+".") && answer(name)
		}
	}
}

func answer(socket string) bool {
	done := duty.Take()
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: places.Door + "/" + socket})
	if err != nil {
		done()
		return false
	}
	go func() {
		defer done()
		serve(sys.Wrap(connection))
	}()
	return true
}
