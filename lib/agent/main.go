// The agent is sandkeeper's one program in a sandbox. lib/agent/README.md describes it.
//
// Its roles have names that a user's `pkill -f` is unlikely to match.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"sandkeeper/agent/accounts"
	"sandkeeper/agent/helper"
	"sandkeeper/agent/keeper"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/relay"
	"sandkeeper/agent/seeds"
	"sandkeeper/agent/server"
	"sandkeeper/agent/setup"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/walls"
)

func main() {
	// More would cost threads, which count towards the sandbox's pid limit.
	runtime.GOMAXPROCS(1)
	arguments := append(os.Args[1:], "", "", "")
	err := setup.ForgoPrivileges()
	if err == nil && accounts.IsStandIn(os.Args[0]) {
		err = accounts.StandIn(os.Args)
	} else if err == nil {
		err = play(arguments[0], arguments[1], arguments[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandkeeper:", err)
		os.Exit(1)
	}
}

func play(role, first, second string) error {
	if role == "keep" || role == "join" {
		if err := setup.TakeUser(); err != nil {
			return err
		}
	}
	switch role {
	case "keep":
		return keep(first)
	case "tend":
		return server.Tend(first != "")
	case "join":
		return server.Join()
	case "relay", "vacate":
		number, err := strconv.Atoi(first)
		if err != nil {
			return err
		} else if role == "vacate" {
			return proc.Vacate(uint64(number))
		}
		return relay.Run(number)
	case "assist":
		return helper.Serve()
	case "gate":
		return walls.Gate(first, os.Args[min(3, len(os.Args)):])
	case "fence":
		return walls.RaiseFromInput()
	case "sow":
		return seeds.AtStart(first)
	case "furnish":
		return os.MkdirAll(first, 0o755)
	case "prepare":
		setup.PrepareUser(os.Args[2:])
		return nil
	case "end":
		return endLocal(first, proc.ParseToken(second))
	case "check":
		return nil
	case "arrived":
		return setup.CheckSize(os.Args[0], first)
	case "install":
		return setup.Install(os.Args[0])
	case "discard":
		return os.Remove(os.Args[0])
	}
	return fmt.Errorf("the agent has no role %q", role)
}

// The settings are part of a container's stored command, so every later version must take them.
func keep(settingsJSON string) error {
	var settings keeper.Settings
	if err := json.Unmarshal([]byte(settingsJSON), &settings); err != nil {
		return err
	}
	// With SIGCHLD ignored the kernel reaps our children, orphans too where we are the init.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGCHLD)
	watch, err := keeper.Open(settings)
	if err != nil {
		return err
	}
	// Without the variable an image's entrypoint has come first, and may have changed the user or the environment.
	// The first host's exec then starts the server, as it does after one has died.
	maySpawn := os.Getenv("_SANDKEEPER_KEEPER") != ""
	if maySpawn {
		_ = server.Spawn(true)
	}
	_ = os.Chdir("/")
	sys.MakeThreads(2)
	watch.Keep(func() { server.Revive(maySpawn) })
	return nil
}

// endLocal ends the processes of a sandbox that has no container, and no others.
func endLocal(mark string, main proc.Token) error {
	if mark == "" || !proc.NewFamily("_SANDKEEPER_HOST="+mark, 0).LedIfAlive(main).End(0) {
		return errors.New("some of its processes could not be ended")
	}
	return nil
}
