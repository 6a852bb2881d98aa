// Package shell gives each command a shell of its own, which starts from the saved state and may add to it.
package shell

import (
	"context"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"sandkeeper/agent/guard"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

const (
	// Far longer than any real report, whose longest part is a path.
	maxReportBytes = 1 << 20
	closed         = ^uintptr(0)
)

// ErrNotBegun means that the shell ended, or was given up, before it had begun the command.
var ErrNotBegun = errors.New("its shell ended before the command began")

// Streams are a shell's descriptors. They stay the caller's to close.
type Streams struct {
	Input, Output, Errors int
	// IsTerminal: Input becomes the session's terminal.
	IsTerminal bool
	// Others stay open in the command, each under its number.
	Others map[int]int
}

// Shell is a process that loads its state at once, and then waits for its command.
type Shell struct {
	*proc.Child
	// Mark is what all that it starts carries: see proc.CommandMark.
	Mark string

	fits     string
	requests *sys.File
	reports  *sys.File
	// The shell opens this again to report its end, since the command may close any descriptor of its own.
	reportsEnd int
	reported   string
	dumps      *os.File

	loaded      chan struct{}
	isLoaded    bool
	authorities []string
	before      dump
	beganIn     string
	hasFallen   bool
}

func pathOf(fd int) string { return proc.Path(os.Getpid(), "fd/"+strconv.Itoa(fd)) }

// fitOf differs whenever a shell that was started earlier would have loaded something else.
func fitOf(request Request, program, loading string) string {
	return strings.Join([]string{program, loading, stateVersion(request.Shell)}, "\n")
}

// Fits says whether a shell that was started ahead can take this request.
func (shell *Shell) Fits(request Request) bool {
	return !shell.HasEnded() && (shell.dumps != nil || !request.saves()) && shell.fits == fitOf(request, Program(), request.loading())
}

// Start looks only at what decides the request's state. It fails with EAGAIN at the pid limit.
func Start(request Request, mark string, streams Streams) (_ *Shell, err error) {
	program, loading := Program(), request.loading()
	shell := &Shell{Mark: mark, fits: fitOf(request, program, loading), reportsEnd: -1, loaded: make(chan struct{})}
	var loads *sys.File
	loadsEnd, requestsEnd, null := -1, -1, -1
	defer func() {
		for _, fd := range []int{loadsEnd, requestsEnd, null} {
			_ = syscall.Close(fd)
		}
		if err != nil {
			shell.Close()
			sys.Close(loads)
		}
	}()
	var failures [5]error
	shell.reports, shell.reportsEnd, failures[0] = sys.PipeFrom()
	shell.requests, requestsEnd, failures[1] = sys.PipeTo()
	loads, loadsEnd, failures[2] = sys.PipeTo()
	null, failures[3] = sys.OpenFd(os.DevNull, syscall.O_RDWR)
	if request.saves() {
		shell.dumps, failures[4] = sys.MemoryFile()
	}
	if err := errors.Join(failures[:]...); err != nil {
		return nil, err
	}

	var files []uintptr
	for _, fd := range []int{null, null, null, shell.reportsEnd, -1, loadsEnd, requestsEnd, streams.Input, streams.Output, streams.Errors} {
		files = append(files, uintptr(fd))
	}
	for number, fd := range streams.Others {
		for len(files) <= number {
			files = append(files, closed)
		}
		files[number] = uintptr(fd)
	}
	session := &syscall.SysProcAttr{Setsid: true, Setctty: streams.IsTerminal}
	if streams.IsTerminal {
		session.Ctty = 7
	}
	attributes := &syscall.ProcAttr{Dir: "/", Env: environment(program, mark, streams.IsTerminal), Files: files, Sys: session}
	if shell.Child, err = proc.Start(program, []string{program, "-c", Entry, path.Base(program)}, attributes); err != nil {
		return nil, err
	}

	if shell.dumps != nil {
		loading += "_sk_dumps=" + pathOf(int(shell.dumps.Fd())) + "\n"
	}
	// One block, so that all of it is parsed before the state defines any alias.
	send(loads, "{\n"+loading+runner+"}\n")
	guard.SetWaiting(shell.Token, true)
	go shell.awaitLoading()
	go func() {
		<-shell.Done
		guard.SetWaiting(shell.Token, false)
		shell.reports.StopReading()
	}()
	return shell, nil
}

func send(to *sys.File, code string) {
	go func() {
		_, _ = to.Write([]byte(code))
		to.Close()
	}()
}

func (shell *Shell) awaitLoading() {
	defer close(shell.loaded)
	var authorities string
	if authorities, shell.isLoaded = shell.nextReport(); shell.isLoaded {
		shell.authorities = strings.Split(authorities, "\n")
		if shell.dumps != nil {
			shell.before = readDump(shell.dumps, 0)
		}
	}
}

// nextReport gives false if the shell has ended, or been given up, without one.
func (shell *Shell) nextReport() (string, bool) {
	for {
		if report, rest, isWhole := strings.Cut(shell.reported, "\x00"); isWhole {
			shell.reported = rest
			return report, true
		}
		bytes, err := shell.reports.ReadPooled()
		if err != nil {
			bytes, err = shell.reports.ReadReady()
		}
		if err != nil || len(shell.reported) > maxReportBytes {
			return "", false
		}
		shell.reported += string(bytes)
		sys.Recycle(bytes)
	}
}

// Begin gives the shell its command, and returns the directory that it has begun in. With reportsEnd, AwaitEnd must
// follow. If the context ends first, the command may yet begin.
func (shell *Shell) Begin(ctx context.Context, request Request, reportsEnd bool) (string, error) {
	guard.SetWaiting(shell.Token, false)
	guard.Stir()
	context.AfterFunc(ctx, shell.reports.StopReading)
	if <-shell.loaded; !shell.isLoaded || ctx.Err() != nil {
		return "", ErrNotBegun
	}
	if len(shell.authorities) > 1 {
		refreshBundle(shell.authorities)
	}
	placeEditor()
	var directory, reportPath string
	directory, shell.hasFallen = Directory(request.Shell, request.Start)
	if reportsEnd {
		reportPath = pathOf(shell.reportsEnd)
	}
	send(shell.requests, request.running(directory, reportPath))
	var hasBegun bool
	if shell.beganIn, hasBegun = shell.nextReport(); !hasBegun {
		return "", ErrNotBegun
	}
	return shell.beganIn, nil
}

// AwaitEnd returns once the shell has ended, or the context has. It gives the directory that the command ended in,
// or "" if the shell was killed or replaced.
func (shell *Shell) AwaitEnd(ctx context.Context) (directory string) {
	directory, _ = shell.nextReport()
	select {
	case <-shell.Done:
	case <-ctx.Done():
	}
	return directory
}

// Family is the shell and all that it has started. The shell must be alive, or only just dead.
func (shell *Shell) Family() *proc.Family {
	return proc.NewFamily(proc.CommandMark(shell.Mark), shell.Started).Led(shell.Token)
}

// Close ends a shell that is still waiting for its command. It leaves alone one that has begun.
func (shell *Shell) Close() {
	sys.Close(shell.requests, shell.reports)
	go func() {
		// The shell opens these by their numbers, which must not be another shell's while it lives.
		if shell.Child != nil {
			<-shell.Done
		}
		_ = syscall.Close(shell.reportsEnd)
		if shell.dumps != nil {
			shell.dumps.Close()
		}
	}()
}
