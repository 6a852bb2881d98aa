package guard

import (
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// tally is what a process, and the children that it has reaped, have done so far: see proc_pid_io(5).
type tally struct {
	// toAnything includes pipes, sockets and files in memory.
	toDisk, toAnything int64
	ticks              uint64
	// isHidden: it is another user's, and its writes can't be read.
	isHidden bool
}

// field gives the number after a name, in a file of /proc.
func field(text, name string) int64 {
	_, rest, _ := strings.Cut("\n"+text, "\n"+name+":")
	word, _, _ := strings.Cut(strings.TrimLeft(rest, " \t"), "\n")
	value, _ := strconv.ParseInt(strings.TrimSuffix(word, " kB"), 10, 64)
	return value
}

func tallyOf(pid int) tally {
	text := sys.Text(proc.Path(pid, "io"), 1024)
	return tally{toDisk: field(text, "write_bytes"), toAnything: field(text, "wchar"), isHidden: text == "" && sys.Exists(proc.Path(pid, "io"))}
}

// survey is the sandbox's processes at one moment.
type survey struct {
	at        time.Time
	took      time.Duration
	processes []proc.Process
	tallies   map[proc.Token]tally
	// gVisor, for one, does not tell a disk from anything else.
	knowsDisks bool
}

func takeSurvey() *survey {
	taken := &survey{at: time.Now(), processes: proc.List(), tallies: map[proc.Token]tally{}}
	for _, process := range taken.processes {
		counted := tallyOf(process.Pid)
		counted.ticks = process.Ticks + process.ChildTicks
		taken.tallies[process.Token] = counted
		taken.knowsDisks = taken.knowsDisks || counted.toDisk > 0
	}
	taken.took = time.Since(taken.at)
	return taken
}

// isStale keeps the surveys to a small share of the time, however many processes there are.
func (s *survey) isStale(isBusy bool) bool {
	age := time.Second
	if isBusy {
		age = 100 * time.Millisecond
	}
	return time.Since(s.at) > max(age, min(20*s.took, time.Second))
}

func isOurs(process proc.Process) bool { return process.Pid == 1 || process.IsAgent() }

var waiting sync.Map

// SetWaiting marks a shell that has no command yet, and so is not the user's.
func SetWaiting(shell proc.Token, isWaiting bool) {
	if isWaiting {
		waiting.Store(shell, true)
	} else {
		waiting.Delete(shell)
	}
}

func (s *survey) users() (processes []proc.Process) {
	for _, process := range s.processes {
		if _, isWaiting := waiting.Load(process.Token); !isWaiting && !isOurs(process) {
			processes = append(processes, process)
		}
	}
	return processes
}

func (s *survey) isHidden(process proc.Process) bool { return s.tallies[process.Token].isHidden }

func (s *survey) isIdle() bool { return len(s.users()) == 0 }

func (s *survey) threads() (count int64) {
	for _, process := range s.processes {
		count += int64(process.Threads)
	}
	return count
}

func (s *survey) ownWrites() int64 {
	for token, counted := range s.tallies {
		if token.Pid == syscall.Getpid() {
			return counted.toDisk
		}
	}
	return 0
}

// activeSince gives the user's processes that are new, or have used the CPU.
func (s *survey) activeSince(earlier *survey) (active []proc.Process) {
	for _, process := range s.users() {
		if before, wasThere := earlier.tallies[process.Token]; !wasThere || before.ticks != s.tallies[process.Token].ticks {
			active = append(active, process)
		}
	}
	return active
}

func (s *survey) hasRunSince(earlier *survey) bool { return len(s.activeSince(earlier)) > 0 }

// measure picks one of a tally's counts.
type measure func(tally) int64

func anyWrites(counted tally) int64 { return counted.toAnything }

func (s *survey) diskWrites(counted tally) int64 {
	if s.knowsDisks {
		return counted.toDisk
	}
	return counted.toAnything
}

// The count of a process that ends passes to its parent, so the sum loses nothing.
func (s *survey) sumSince(earlier *survey, of measure) (sum int64) {
	for _, counted := range s.tallies {
		sum += of(counted)
	}
	for _, counted := range earlier.tallies {
		sum -= of(counted)
	}
	return max(sum, 0)
}

func (s *survey) writtenSince(earlier *survey) int64 { return s.sumSince(earlier, s.diskWrites) }
