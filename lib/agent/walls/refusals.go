package walls

import (
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

const (
	// A scan makes refusals far faster than anyone could read of them. The kernel drops what we leave.
	mostAtOnce = 256
	mostUntold = 32
	restTime   = 100 * time.Millisecond
)

// watcher is one host. One that is slow to read holds up no other.
type watcher struct {
	call    *wire.Call
	hasNews chan struct{}
	telling sync.Mutex
	untold  []netip.AddrPort
}

var refusals struct {
	sync.Mutex
	log      *sys.File
	watchers []*watcher
}

type refusal struct {
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
}

// readLog gives the watchers. With none, refusals wait in the socket.
func readLog() []*watcher {
	refusals.Lock()
	defer refusals.Unlock()
	for reads := 0; len(refusals.watchers) > 0 && reads < mostAtOnce; reads++ {
		datagram, err := refusals.log.ReadReady()
		if err == syscall.ENOBUFS {
			continue
		} else if err != nil {
			break
		}
		for _, place := range refusedIn(datagram) {
			for _, each := range refusals.watchers {
				each.add(place)
			}
		}
		sys.Recycle(datagram)
	}
	return slices.Clone(refusals.watchers)
}

func (w *watcher) add(place netip.AddrPort) {
	if len(w.untold) < mostUntold && !slices.Contains(w.untold, place) {
		w.untold = append(w.untold, place)
	}
	select {
	case w.hasNews <- struct{}{}:
	default:
	}
}

func (w *watcher) tell() {
	w.telling.Lock()
	defer w.telling.Unlock()
	refusals.Lock()
	untold := w.untold
	w.untold = nil
	refusals.Unlock()
	for _, place := range untold {
		_ = w.call.Note(refusal{place.Addr().String(), place.Port()})
	}
}

// TellRefusals sends this call's host what the fence has refused so far, so that the call's result can name it.
func TellRefusals(call *wire.Call) {
	for _, each := range readLog() {
		if each.call.IsBeside(call) {
			each.tell()
		}
	}
}

func follow(log *sys.File) {
	raw, _ := log.SyscallConn()
	_ = raw.Read(func(uintptr) bool {
		readLog()
		time.Sleep(restTime)
		return false
	})
}

// Watch notes each refusal, and makes an empty note once it has caught up. It ends at once if the sandbox has no log.
func Watch(call *wire.Call, _ struct{}) (any, error) {
	own := &watcher{call: call, hasNews: make(chan struct{}, 1)}
	refusals.Lock()
	if refusals.log == nil {
		if refusals.log = borrowLog(); refusals.log == nil {
			refusals.Unlock()
			return nil, nil
		}
		go follow(refusals.log)
	}
	refusals.watchers = append(refusals.watchers, own)
	refusals.Unlock()

	TellRefusals(call)
	_ = call.Note(refusal{})
	for call.Err() == nil {
		select {
		case <-own.hasNews:
			own.tell()
		case <-call.Done():
		}
	}
	refusals.Lock()
	defer refusals.Unlock()
	refusals.watchers = slices.DeleteFunc(refusals.watchers, func(each *watcher) bool { return each == own })
	return nil, nil
}
