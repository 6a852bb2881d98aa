package commands

import (
	"maps"
	"slices"
	"sync"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// audience is the calls that hear a shared process. The slowest holds it back; with none, its output is discarded.
type audience struct {
	mutex     sync.Mutex
	listeners map[*listener]bool
	isClosed  bool
}

type listener struct {
	*wire.Call
	// Writers share it. Leaving takes it, so that nothing follows the call's result.
	writing sync.RWMutex
	hasLeft bool
}

func (l *listener) release() {
	l.Output.Release()
	l.Errors.Release()
}

// join gives nil once the process has ended.
func (a *audience) join(call *wire.Call) (leave func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.isClosed {
		return nil
	}
	joined := &listener{Call: call}
	a.listeners[joined] = true
	return func() {
		a.mutex.Lock()
		delete(a.listeners, joined)
		a.mutex.Unlock()
		joined.release()
		joined.writing.Lock()
		defer joined.writing.Unlock()
		joined.hasLeft = true
	}
}

func (a *audience) present() []*listener {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.Collect(maps.Keys(a.listeners))
}

func (a *audience) teller(stream func(*wire.Call) *wire.Output) func([]byte) {
	return func(bytes []byte) {
		for _, each := range a.present() {
			each.writing.RLock()
			if !each.hasLeft {
				_, _ = stream(each.Call).Write(bytes)
			}
			each.writing.RUnlock()
		}
	}
}

// relay is piped.relay for whoever listens at the time.
func (a *audience) relay(process *piped) (finish func()) {
	var pumps sync.WaitGroup
	outputs := map[*sys.File]func([]byte){
		process.output: a.teller(func(call *wire.Call) *wire.Output { return call.Output }),
		process.errors: a.teller(func(call *wire.Call) *wire.Output { return call.Errors }),
	}
	delete(outputs, nil)
	for from, tell := range outputs {
		pumps.Add(1)
		go func() {
			defer pumps.Done()
			from.Each(tell)
		}()
	}
	return func() {
		a.mutex.Lock()
		a.isClosed = true
		a.mutex.Unlock()
		for from := range outputs {
			from.StopReading()
		}
		for _, each := range a.present() {
			each.release()
		}
		pumps.Wait()
		for from, tell := range outputs {
			from.Drain(tell)
		}
	}
}
