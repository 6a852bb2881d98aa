package relay

import (
	"io"
	"os"
	"sync"
	"syscall"
)

// start runs a script, and gives its stdin. All that it prints goes to the channel, and then an exit.
func start(text string, printed chan<- frame) (io.WriteCloser, error) {
	var ours, theirs [3]*os.File
	for index := range ours {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if ours[index], theirs[index] = reader, writer; index == 0 {
			ours[index], theirs[index] = writer, reader
		}
		defer theirs[index].Close()
	}
	// In a session of its own, the end of our terminal sends it no signal.
	attributes := &os.ProcAttr{Files: theirs[:], Sys: &syscall.SysProcAttr{Setsid: true}}
	if _, err := os.StartProcess("/bin/sh", []string{"sh", "-c", text}, attributes); err != nil {
		return nil, err
	}
	var open sync.WaitGroup
	for kind, pipe := range map[byte]*os.File{output: ours[1], errorOutput: ours[2]} {
		open.Add(1)
		go func() {
			defer open.Done()
			forward(kind, pipe, printed)
		}()
	}
	go func() {
		open.Wait()
		printed <- frame{kind: exit}
	}()
	return ours[0], nil
}

func forward(kind byte, pipe io.Reader, printed chan<- frame) {
	buffer := make([]byte, mostBytes)
	for {
		count, err := pipe.Read(buffer)
		if err != nil {
			return
		}
		printed <- frame{kind: kind, payload: append([]byte(nil), buffer[:count]...)}
	}
}

// feed drops what a script no longer reads.
func feed(stdin io.WriteCloser, given <-chan frame, taken chan<- struct{}) {
	for each := range given {
		switch each.kind {
		case input:
			_, _ = stdin.Write(each.payload)
		case endOfInput:
			stdin.Close()
		}
		taken <- struct{}{}
	}
}
