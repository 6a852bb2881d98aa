package server

import (
	"encoding/json"

	"sandkeeper/agent/still"
	"sandkeeper/agent/wire"
)

// afterHolds has the calls that start a process or change a file wait while the sandbox is held still.
func afterHolds(handlers wire.Handlers) wire.Handlers {
	for _, name := range []string{"run", "start", "shared.start", "job.start", "job.serve", "file.project.write", "file.mkdir", "file.move", "file.remove", "file.write", "file.upload"} {
		serve := handlers[name]
		handlers[name] = func(call *wire.Call, request json.RawMessage) (any, error) {
			if name == "run" {
				// The host counts that time towards no timeout.
				defer still.Watch(func(isHeld bool) { _ = call.Note(map[string]bool{"isHeld": isHeld}) })()
			}
			if still.Await() && call.Err() != nil {
				return nil, &wire.Failure{Code: "stale", Message: "it was given up before it began"}
			}
			return serve(call, request)
		}
	}
	return handlers
}
