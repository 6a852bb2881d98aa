package commands

import (
	"strconv"
	"syscall"
	"unsafe"

	"sandkeeper/agent/shell"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// Size is a terminal's, in characters.
type Size struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

func (size Size) applyTo(master *sys.File) error {
	return master.Ioctl(syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{size.Rows, size.Cols}))
}

// foregroundOf gives 0 for what is no terminal.
func foregroundOf(master *sys.File) int {
	var group int32
	_ = master.Ioctl(syscall.TIOCGPGRP, unsafe.Pointer(&group))
	return int(group)
}

func openTerminal(size Size) (master *sys.File, slave int, err error) {
	if master, err = sys.Open("/dev/ptmx", syscall.O_RDWR); err != nil {
		return nil, -1, err
	}
	var unlocked, number uint32
	var modes syscall.Termios
	if err = master.Ioctl(syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked)); err == nil {
		err = master.Ioctl(syscall.TIOCGPTN, unsafe.Pointer(&number))
	}
	if err == nil {
		slave, err = sys.OpenFd("/dev/pts/"+strconv.Itoa(int(number)), syscall.O_RDWR|syscall.O_NOCTTY)
	}
	if err != nil {
		master.Close()
		return nil, -1, err
	}
	if master.Ioctl(syscall.TCGETS, unsafe.Pointer(&modes)) == nil {
		modes.Iflag |= syscall.IUTF8
		_ = master.Ioctl(syscall.TCSETS, unsafe.Pointer(&modes))
	}
	_ = size.applyTo(master)
	return master, slave, nil
}

// With the slave held open here, reading the master never fails, whatever the process closes.
func startInTerminal(request shell.Request, holder string, size Size) (_ *piped, closeSlave func(), err error) {
	master, slave, err := openTerminal(size)
	if err != nil {
		return nil, nil, &wire.Failure{Code: "no-terminal", Message: err.Error()}
	}
	closeSlave = func() { _ = syscall.Close(slave) }
	started := &piped{record: newRecord(holder), input: master, output: master}
	streams := shell.Streams{Input: slave, Output: slave, Errors: slave, IsTerminal: true}
	if started.Shell, err = shell.Start(request, started.mark(), streams); err != nil {
		master.Close()
		closeSlave()
		return nil, nil, err
	}
	return started, closeSlave, nil
}
