// Package server is the part of the agent that takes the hosts' calls. Each version of sandkeeper runs its own.
package server

import (
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"sandkeeper/agent/commands"
	"sandkeeper/agent/duty"
	"sandkeeper/agent/guard"
	"sandkeeper/agent/jobs"
	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/still"
	"sandkeeper/agent/sys"
)

// How long a server that Join has started waits for it.
const firstConnectionTime = 10 * time.Second

// In the abstract namespace no command can delete it, and binding it makes a server the only one of its version and user.
func address() *net.UnixAddr {
	role := "." + strconv.Itoa(os.Geteuid())
	if places.Guest != "" {
		role += ".guest"
	}
	return &net.UnixAddr{Net: "unix", Name: "@sandkeeper." + places.Container + "." + places.Build + role}
}

// The namespace may be shared with the host, whose processes show no pid in a container.
func isOneOfUs(peer *sys.File) bool {
	who, err := syscall.GetsockoptUcred(peer.Fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	return err == nil && who.Pid != 0 && int(who.Uid) == os.Geteuid()
}

// Spawn starts a server. Unless it stays, it ends when it has nothing to do: an older keeper takes it for the user's work.
func Spawn(stays bool) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	null, err := sys.OpenFd(os.DevNull, syscall.O_RDWR)
	if err != nil {
		return err
	}
	defer syscall.Close(null)
	arguments := []string{program, "tend"}
	if stays {
		arguments = append(arguments, "on")
	}
	files := []uintptr{uintptr(null), uintptr(null), uintptr(null)}
	_, err = syscall.ForkExec(program, arguments, &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	return err
}

// Tend serves connections. It returns only if there is a server already.
func Tend(stays bool) error {
	listener, err := net.ListenUnix("unix", address())
	if err != nil {
		return err
	}
	_ = os.Chdir("/")
	// Caught and not ignored, which commands would inherit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	proc.WatchChildren()
	sys.StartWorkers(proc.Own().HasRoom)
	debug.SetGCPercent(50)

	starting := duty.Take()
	time.AfterFunc(firstConnectionTime, starting)
	if !stays {
		duty.OnNone(func() { os.Exit(0) })
	}
	// A guest too: the sandbox's own server is not told of its calls, and may have no right to stop them.
	guard.Resume()
	still.EndOrphaned()
	jobs.Adopt()
	go func() {
		defer duty.Take()()
		commands.EndOrphans()
	}()
	if places.Guest == "" {
		go answerDoor()
	}
	for {
		connection, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		done := duty.Take()
		starting()
		go func() {
			defer done()
			peer := sys.Wrap(connection)
			defer peer.Close()
			// The byte tells Join that this server is not just ending.
			if isOneOfUs(peer) && peer.WriteParts([]byte{0}) == nil {
				serve(peer)
			}
			if !stays {
				linger()
			}
		}()
	}
}
