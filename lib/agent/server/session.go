package server

import (
	"errors"
	"runtime/debug"
	"strings"
	"sync"

	"sandkeeper/agent/commands"
	"sandkeeper/agent/files"
	"sandkeeper/agent/guard"
	"sandkeeper/agent/jobs"
	"sandkeeper/agent/keeper"
	"sandkeeper/agent/places"
	"sandkeeper/agent/ports"
	"sandkeeper/agent/project"
	"sandkeeper/agent/setup"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/snapshots"
	"sandkeeper/agent/still"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

// session is one connection of a host.
type session struct {
	commands *commands.Holder
	ports    *ports.Holder

	mutex  sync.Mutex
	hold   *keeper.Hold
	isOver bool
}

// The calls, as lib/agent/README.md lists them.
func (s *session) handlers() wire.Handlers {
	return wire.Handlers{
		"greet": wire.Handle(s.greet),
		"grace": wire.Handle(s.setGrace),

		"profile": wire.Handle(readProfile),
		"trust":   wire.Handle(func(_ *wire.Call, trust shell.Trust) (any, error) { return nil, shell.InstallTrust(trust) }),
		"empty":   wire.Handle(setup.EmptyFolders),
		"account": wire.Handle(lookUpAccount),
		"guests":  wire.Handle(listGuests),
		"guard":   wire.Handle(guard.Configure),

		"run":    wire.Handle(s.commands.Run),
		"ahead":  wire.Handle(s.startAhead),
		"start":  wire.Handle(s.commands.Start),
		"signal": wire.Handle(s.commands.Signal),
		"resize": wire.Handle(s.commands.Resize),

		"shared.start":  wire.Handle(s.commands.StartShared),
		"shared.list":   commands.ListShared,
		"shared.attach": commands.AttachShared,
		"shared.write":  commands.WriteShared,
		"shared.signal": commands.SignalShared,
		"shared.resize": commands.ResizeShared,
		"freeze":        wire.Handle(still.Freeze),
		"thaw":          wire.Handle(still.Thaw),

		"job.start":  wire.Handle(jobs.Start),
		"job.serve":  wire.Handle(jobs.Serve),
		"job.list":   wire.Handle(jobs.List),
		"job.status": wire.Handle(jobs.StatusOf),
		"job.kill":   wire.Handle(jobs.Kill),
		"job.logs":   wire.Handle(jobs.Logs),

		"port.connect": wire.Handle(s.ports.Connect),
		"port.listen":  wire.Handle(s.ports.Listen),
		"port.accept":  wire.Handle(s.ports.Accept),
		"port.probe":   wire.Handle(ports.Probe),
		"port.answer":  wire.Handle(s.ports.Answer),
		"refusals":     wire.Handle(walls.Watch),

		"file.stat":     files.Stat,
		"file.list":     files.List,
		"file.mkdir":    files.Mkdir,
		"file.move":     files.Move,
		"file.remove":   files.Remove,
		"file.read":     files.Read,
		"file.write":    files.Write,
		"file.upload":   files.Upload,
		"file.download": files.Download,
		"file.watch":    files.Watch,
		"file.bare":     wire.Handle(files.AreBare),

		"file.project.lock":  project.Lock,
		"file.project.write": project.Write,
		"file.project.scan":  project.Scan,
		"file.project.enter": project.Enter,
		"file.project.read":  project.Read,
		"file.project.list":  project.List,

		"snapshot.capture": wire.Handle(snapshots.Capture),
		"snapshot.restore": wire.Handle(snapshots.Restore),
		"snapshot.rights":  wire.Handle(snapshots.Rights),
		"snapshot.matches": wire.Handle(snapshots.Matches),

		"inspect":   wire.Handle(inspect),
		"interrupt": wire.Handle(func(*wire.Call, struct{}) (any, error) { return s.commands.InterruptOthers(), nil }),
		"end":       wire.Handle(s.endJobs),
	}
}

func serve(peer *sys.File) {
	s := &session{commands: commands.NewHolder(), ports: ports.NewHolder()}
	wait := wire.Serve(peer, peer, afterHolds(s.handlers()))
	s.commands.Close()
	// Before the commands are dead: the keeper's count begins at the host's end.
	s.mutex.Lock()
	if s.isOver = true; s.hold != nil {
		s.hold.Close()
	}
	s.mutex.Unlock()
	wait()
	peer.Close()
	debug.FreeOSMemory()
}

type graceRequest struct {
	// Grace is the seconds that the sandbox is to stay without holders. A host that gives none only looks, and holds nothing.
	Grace *int `json:"grace"`
}

type greetRequest struct {
	graceRequest
	// Container is what its format and creation id must start with: the name may be another's by now.
	Container string `json:"container"`
	Holder    string `json:"holder"`
}

type greeting struct {
	Container string `json:"container"`
	// IsUnprepared: the sandbox's user can't write its folders yet.
	IsUnprepared     bool `json:"isUnprepared"`
	HasUnreadProfile bool `json:"hasUnreadProfile"`
	// Misowned has the mounted folders whose owner is not who runs the commands.
	Misowned []string `json:"misowned,omitempty"`
}

func (s *session) greet(call *wire.Call, request greetRequest) (any, error) {
	if !strings.HasPrefix(places.Container, request.Container) {
		return nil, errors.New("it is another container")
	}
	s.commands.Name(request.Holder)
	if request.Grace == nil {
		return greeting{Container: places.Container}, nil
	}
	hold, err := keeper.Join(call, *request.Grace)
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isOver || s.hold != nil {
		return nil, hold.Close()
	}
	s.hold = hold
	return greeting{places.Container, setup.IsUnprepared(), shell.HasUnreadProfile(), setup.Misowned()}, nil
}

func (s *session) setGrace(_ *wire.Call, request graceRequest) (any, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.hold == nil || request.Grace == nil {
		return nil, errors.New("it is not held")
	}
	return nil, s.hold.SetGrace(*request.Grace)
}

func (s *session) startAhead(_ *wire.Call, like shell.Request) (any, error) {
	s.commands.StartAhead(like)
	return nil, nil
}

func (s *session) endJobs(*wire.Call, struct{}) (any, error) {
	others := s.commands.CountOthers()
	return map[string]any{"commands": others, "jobs": jobs.EndAll()}, nil
}

func readProfile(call *wire.Call, request struct{ Start string }) (any, error) {
	timedOut, err := shell.ReadProfile(call, request.Start)
	return map[string]bool{"timedOut": timedOut}, err
}
