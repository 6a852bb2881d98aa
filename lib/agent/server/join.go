package server

import (
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"sandkeeper/agent/sys"
)

const (
	// Ready comes on stdout before the protocol does. An engine may have printed something first.
	Ready = "\x00sandkeeper ready\n"

	joiningTime = 30 * time.Second
	respawnTime = time.Second
)

// Join connects this process's stdin and stdout to the server, which it starts if there is none.
func Join() error {
	// The kernel then reaps a server of ours that finds another in its place.
	signal.Ignore(syscall.SIGCHLD)
	sys.MakeThreads(1)
	peer, connection, err := reach()
	if err != nil {
		return err
	}
	input, output := sys.NewFile(int(os.Stdin.Fd())), sys.NewFile(int(os.Stdout.Fd()))
	if err := output.WriteParts([]byte(Ready)); err != nil {
		return err
	}
	go func() {
		relay(input, peer)
		_ = connection.CloseWrite()
	}()
	relay(peer, output)
	return nil
}

func relay(from, to *sys.File) {
	from.Each(func(bytes []byte) {
		if to.WriteParts(bytes) != nil {
			from.StopReading()
		}
	})
}

func reach() (*sys.File, *net.UnixConn, error) {
	var spawned time.Time
	for began := time.Now(); time.Since(began) < joiningTime; time.Sleep(min(time.Millisecond+time.Since(began)/8, 100*time.Millisecond)) {
		connection, err := net.DialUnix("unix", nil, address())
		if err == nil {
			peer := sys.Wrap(connection)
			if !isOneOfUs(peer) {
				return nil, nil, errors.New("a stranger has the agent's address")
			}
			if _, err := peer.Read(make([]byte, 1)); err == nil {
				return peer, connection, nil
			}
			peer.Close()
		} else if time.Since(spawned) > respawnTime {
			if err := Spawn(false); err != nil {
				return nil, nil, err
			}
			spawned = time.Now()
		}
	}
	return nil, nil, errors.New("the agent did not start")
}
