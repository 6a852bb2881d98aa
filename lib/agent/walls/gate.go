package walls

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"sandkeeper/agent/sys"
)

const (
	// Raised is all that the `fence` role prints if it succeeds.
	Raised = "raised\n"
	// High, so that no script on the way from the gate to the keeper has a use for it.
	logDescriptor = 200
	// How long a gate may take to start listening.
	openingTime = 20 * time.Second
)

// In the abstract namespace, which is the network's own and new at each start.
var (
	gateAddress   = &net.UnixAddr{Net: "unix", Name: "@sandkeeper.gate"}
	lenderAddress = &net.UnixAddr{Net: "unix", Name: "@sandkeeper.refusals"}
)

func send(to *net.UnixConn, fd int) error {
	var rights []byte
	if fd >= 0 {
		rights = syscall.UnixRights(fd)
	}
	_, _, err := to.WriteMsgUnix([]byte{0}, rights, nil)
	return err
}

// receive gives -1 if the message has no descriptor.
func receive(from *net.UnixConn) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, length, _, _, err := from.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		if fds, _ := syscall.ParseUnixRights(&message); len(fds) > 0 {
			return fds[0], nil
		}
	}
	return -1, err
}

// Gate is a container's first process. It becomes the command once the fence is up, so that nothing which the image
// or the sandbox has written runs before that. If no host raises the fence in time, the container ends.
func Gate(seconds string, command []string) error {
	patience, err := strconv.Atoi(seconds)
	if err != nil || len(command) == 0 {
		return errors.New("a gate takes its seconds and a command")
	}
	time.AfterFunc(time.Duration(patience)*time.Second, func() { os.Exit(0) })
	listener, err := net.ListenUnix("unix", gateAddress)
	if err != nil {
		return err
	}
	raiser, err := listener.AcceptUnix()
	if err != nil {
		return err
	}
	log, err := receive(raiser)
	if err != nil {
		return err
	}
	_ = syscall.Dup3(log, logDescriptor, 0)
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

// A gate that doesn't answer has either not begun, or been passed.
func openGate(wasRaised bool) error {
	for began := time.Now(); time.Since(began) < openingTime; time.Sleep(time.Millisecond + time.Since(began)/8) {
		gate, err := net.DialUnix("unix", nil, gateAddress)
		if err == nil {
			defer gate.Close()
			return send(gate, openLog())
		} else if wasRaised {
			return nil
		}
	}
	return errors.New("the container's first process is not its gate")
}

// RaiseFromInput is the `fence` role, which a host runs with privilege. It takes a Plan on stdin.
func RaiseFromInput() error {
	var plan Plan
	if err := json.NewDecoder(os.Stdin).Decode(&plan); err != nil {
		return err
	}
	if err := Raise(plan); err != nil {
		return err
	}
	_, err := fmt.Print(Raised)
	return err
}

// LendLog is for the keeper, which outlives each server. It gives them the log that it has inherited from the gate.
func LendLog() {
	if domain, _ := syscall.GetsockoptInt(logDescriptor, syscall.SOL_SOCKET, syscall.SO_DOMAIN); domain != syscall.AF_NETLINK {
		return
	}
	listener, err := net.ListenUnix("unix", lenderAddress)
	if err != nil {
		return
	}
	syscall.CloseOnExec(logDescriptor)
	go func() {
		for {
			server, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			_ = send(server, logDescriptor)
			server.Close()
		}
	}()
}

// borrowLog gives nil if the sandbox has none.
func borrowLog() *sys.File {
	keeper, err := net.DialUnix("unix", nil, lenderAddress)
	if err != nil {
		return nil
	}
	defer keeper.Close()
	_ = keeper.SetReadDeadline(time.Now().Add(5 * time.Second))
	if log, _ := receive(keeper); log >= 0 {
		return sys.NewFile(log)
	}
	return nil
}
