package still

import (
	"sync/atomic"

	"sandkeeper/agent/places"
	"sandkeeper/agent/wire"
)

var isFrozen atomic.Bool

// Unlike a hold's record, this one outlasts the server that wrote it.
func frozenPath() string { return recordPath() + ".frozen" }

// IsFrozen says whether this server has stopped processes that it has not let go.
func IsFrozen() bool { return isFrozen.Load() }

// Freeze stops the sandbox's processes until Thaw.
func Freeze(*wire.Call, struct{}) (any, error) {
	if places.HostMark != "" {
		return nil, &wire.Failure{Code: "unsupported", Message: "its processes are among the host's"}
	}
	gate.Lock()
	defer gate.Unlock()
	isFrozen.Store(true)
	(&Hold{path: frozenPath(), stopped: recorded(frozenPath())}).Tighten()
	return nil, nil
}

// Thaw leaves stopped what was so before.
func Thaw(*wire.Call, struct{}) (any, error) {
	gate.Lock()
	defer gate.Unlock()
	letGo(recorded(frozenPath()), frozenPath())
	isFrozen.Store(false)
	return nil, nil
}
