// Package relay makes a sound exec of a hosted service's stream, which may be a terminal, may lose bytes when its
// connection drops, and gives no end of input when the host dies. lib/agent/README.md has the protocol.
package relay

import (
	"bufio"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"sandkeeper/agent/sys"
)

// Ready comes before the first frame. A shell may have printed a prompt first.
const Ready = "\x00sandkeeper relay\n"

// Run returns once the host has hung up, or has been silent for that many seconds. The script's stdin ends with this process.
func Run(patienceSeconds int) error {
	sys.MakeThreads(3)
	makeRaw(os.Stdin.Fd())
	return serve(os.Stdin, os.Stdout, patienceSeconds, time.Second)
}

// makeRaw does nothing to a pipe.
func makeRaw(fd uintptr) {
	var mode syscall.Termios
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, fd, syscall.TCGETS, uintptr(unsafe.Pointer(&mode))); errno != 0 {
		return
	}
	mode.Iflag, mode.Oflag, mode.Lflag = 0, 0, 0
	mode.Cflag = mode.Cflag&^(syscall.CSIZE|syscall.PARENB) | syscall.CS8
	mode.Cc[syscall.VMIN], mode.Cc[syscall.VTIME] = 1, 0
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, fd, syscall.TCSETS, uintptr(unsafe.Pointer(&mode)))
}

func serve(from io.Reader, to io.Writer, patience int, tick time.Duration) error {
	var silence atomic.Int64
	heard, ended := make(chan frame), make(chan error, 2)
	go func() {
		for buffered := bufio.NewReader(from); ; silence.Store(0) {
			each, err := readFrame(buffered)
			if err != nil || each.kind == hangUp {
				ended <- nil
				return
			}
			heard <- each
		}
	}()
	go func() { ended <- (&relay{to: to}).carry(heard) }()
	// Time is counted in ticks, so that a pause of the whole sandbox is no silence.
	for ticks := time.Tick(tick); ; {
		select {
		case err := <-ended:
			return err
		case <-ticks:
			if silence.Add(1) > int64(patience) {
				return nil
			}
		}
	}
}

type relay struct {
	to             io.Writer
	unacknowledged []frame
	// Counts of frames: ours, the host's that have come, those that the script has taken, and those that the host knows of.
	sent, received, taken, told uint32
}

func (r *relay) write(bytes []byte) { _, _ = r.to.Write(bytes) }

func (r *relay) acknowledge() {
	r.told = r.taken
	r.write(frame{kind: ack, number: r.taken}.encode())
}

func (r *relay) carry(heard <-chan frame) error {
	printed, given, taken := make(chan frame), make(chan frame, window), make(chan struct{}, window)
	r.write([]byte(Ready))
	for {
		toSend := printed
		if len(r.unacknowledged) >= window {
			toSend = nil
		}
		select {
		case each := <-toSend:
			each.number = r.sent
			r.sent++
			r.unacknowledged = append(r.unacknowledged, each)
			r.write(each.encode())
		case <-taken:
			if r.taken++; r.taken-r.told >= window/4 {
				r.acknowledge()
			}
		case each := <-heard:
			if !r.admit(each) {
				continue
			}
			if each.kind == script {
				stdin, err := start(string(each.payload), printed)
				if err != nil {
					return err
				}
				go feed(stdin, given, taken)
			}
			given <- each
		}
	}
}

// admit answers what is about the stream itself. It is true for the next of the host's numbered frames, and for no repeat.
func (r *relay) admit(each frame) bool {
	switch each.kind {
	case ack:
		if left := r.sent - each.number; left < uint32(len(r.unacknowledged)) {
			r.unacknowledged = r.unacknowledged[len(r.unacknowledged)-int(left):]
		}
	case ping:
		r.acknowledge()
	case resume:
		// The host may have come in at the middle of a frame, and skips to its own mark.
		r.write(each.payload)
		r.acknowledge()
		for _, again := range r.unacknowledged {
			r.write(again.encode())
		}
	default:
		if each.number == r.received {
			r.received++
			return true
		}
	}
	return false
}
