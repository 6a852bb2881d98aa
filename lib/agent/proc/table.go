// Package proc starts, finds, measures and ends the sandbox's processes.
package proc

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/sys"
)

// Well past what the kernel gives a program's arguments and variables by default.
const mostEnvironmentBytes = 8 << 20

// Token names one process for good: another that gets its pid has another start time.
type Token struct {
	Pid int
	// Started is in clock ticks since the boot.
	Started uint64
}

func (token Token) String() string { return fmt.Sprintf("%d:%d", token.Pid, token.Started) }

// ParseToken gives a token that is never alive for any other text.
func ParseToken(text string) Token {
	pid, started, _ := strings.Cut(strings.TrimSpace(text), ":")
	return Token{int(number(pid)), number(started)}
}

// IsAlive is false for a zombie.
func (token Token) IsAlive() bool {
	process, ok := Find(token.Pid)
	return ok && process.Token == token
}

// Process is a line of /proc/PID/stat: see proc_pid_stat(5).
type Process struct {
	Token
	Name            string
	State           byte
	Parent, Session int
	Flags           uint64
	// Ticks is its own CPU time, and ChildTicks that of the children that it has reaped.
	Ticks, ChildTicks uint64
	Threads, Pages    uint64
	IgnoredSignals    uint64
}

func number(text string) uint64 {
	value, _ := strconv.ParseUint(text, 10, 64)
	return value
}

// The name may hold anything, brackets and line breaks too.
func parseStat(line string) (Process, bool) {
	open, end := strings.Index(line, " ("), strings.LastIndex(line, ") ")
	if open < 0 || end <= open {
		return Process{}, false
	}
	fields := strings.Fields(line[end+2:])
	if len(fields) < 31 {
		return Process{}, false
	}
	field := func(position int) uint64 { return number(fields[position-3]) }
	return Process{
		Token: Token{int(number(line[:open])), field(22)},
		Name:  line[open+2 : end], State: fields[0][0],
		Parent: int(field(4)), Session: int(field(6)), Flags: field(9),
		Ticks: field(14) + field(15), ChildTicks: field(16) + field(17),
		Threads: field(20), Pages: field(24), IgnoredSignals: field(33),
	}, true
}

// Path is that of a file about the process.
func Path(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

func read(pid int) (Process, bool) { return parseStat(sys.Text(Path(pid, "stat"), 4096)) }

// A process whose first thread has ended shows as a zombie while its others run.
func (process Process) isDead() bool { return process.State == 'Z' && process.Threads <= 1 }

// IsAgent goes by the name of the program's file, which is the same for every version up to the dot.
func (process Process) IsAgent() bool { return strings.HasPrefix(process.Name, "sandkeeper.") }

// Find gives a live process.
func Find(pid int) (Process, bool) {
	process, ok := read(pid)
	return process, ok && !process.isDead()
}

// List gives the live processes.
func List() (processes []Process) {
	for _, name := range sys.Names("/proc") {
		if pid := int(number(name)); pid > 0 {
			if process, ok := Find(pid); ok {
				processes = append(processes, process)
			}
		}
	}
	return processes
}

// Carries says whether the process was started with this text in its environment.
//
// During an execve that reads as empty or cut short. So a no takes two equal readings, and if they are empty, a process
// that is at rest or has been running for too long to be in one.
func Carries(pid int, text string) bool {
	const longestExec, ticksOfExec = time.Second, 3
	readEnvironment := func() string { return sys.Text(Path(pid, "environ"), mostEnvironmentBytes) }
	first, _ := Find(pid)
	latest := readEnvironment()
	until(time.Now().Add(longestExec), func() bool {
		if strings.Contains(latest, text) {
			return true
		}
		earlier := latest
		now, isAlive := Find(pid)
		latest = readEnvironment()
		mayBeInExec := isAlive && (now.State == 'R' || now.State == 'D') && now.Ticks < first.Ticks+ticksOfExec
		return latest == earlier && (latest != "" || !mayBeInExec || !showsEnvironment(now))
	})
	return strings.Contains(latest, text)
}

func showsEnvironment(process Process) (mayRead bool) {
	const kernelThread = 0x200000
	sys.Briefly(func() {
		fd, err := syscall.Open(Path(process.Pid, "environ"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if mayRead = err == nil; mayRead {
			syscall.Close(fd)
		}
	})
	return mayRead && process.Flags&kernelThread == 0
}
