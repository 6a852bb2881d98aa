// Package helper is the main process of a helper container, which does what needs a container's root.
package helper

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"sandkeeper/agent/replica"
	"sandkeeper/agent/seeds"
	"sandkeeper/agent/server"
	"sandkeeper/agent/snapshots"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

// The calls, as lib/agent/README.md lists them.
func handlers() wire.Handlers {
	return wire.Handlers{
		"scan":    wire.Handle(func(_ *wire.Call, request seeds.ScanRequest) (any, error) { return seeds.Scan(request), nil }),
		"seed":    wire.Handle(seed),
		"fence":   wire.Handle(func(_ *wire.Call, plan walls.Plan) (any, error) { return nil, walls.Raise(plan) }),
		"survey":  wire.Handle(walls.Survey),
		"probe":   wire.Handle(walls.Probe),
		"pass":    wire.Handle(walls.Pass),
		"scrub":   wire.Handle(scrub),
		"unpack":  wire.Handle(snapshots.Unpack),
		"convert": wire.Handle(snapshots.Convert),
	}
}

// Serve takes calls on stdin and stdout. It returns as soon as the host hangs up or dies, whatever is under way.
func Serve() error {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE, syscall.SIGTERM)
	input, output := sys.NewFile(int(os.Stdin.Fd())), sys.NewFile(int(os.Stdout.Fd()))
	if err := output.WriteParts([]byte(server.Ready)); err != nil {
		return err
	}
	wire.Serve(input, output, handlers())
	return nil
}

func seed(_ *wire.Call, plan seeds.Plan) (any, error) {
	unused, err := seeds.Plant(plan)
	return map[string]any{"unused": unused}, err
}

func scrub(_ *wire.Call, request struct{ Folder string }) (any, error) {
	names, err := replica.Names(request.Folder)
	for _, name := range names {
		err = cmp.Or(err, os.RemoveAll(request.Folder+"/"+name))
	}
	return nil, err
}
