package proc

import (
	"os"
	"strings"

	"sandkeeper/agent/sys"
)

// Family is a command and all that it started: whatever carries its mark in the environment, is a member's child, or
// is in a session that a member leads.
type Family struct {
	mark string
	// Nothing that started earlier can belong.
	since uint64
	// By pid. The dead stay, for the sessions that they led.
	members   map[int]Token
	strangers map[Token]bool
	living    []Process
	// hidden has the other users' processes that carry the mark. Each look asks once, if it must.
	hidden map[Token]bool
}

// NewFamily takes the mark as NAME=VALUE, or the start of that.
func NewFamily(mark string, since uint64) *Family {
	return &Family{mark: mark, since: since, members: map[int]Token{}, strangers: map[Token]bool{}}
}

// CommandMark is what a command, job or live process of this name carries.
func CommandMark(name string) string { return "_SANDKEEPER_COMMAND=" + name }

// MarkOf gives the CommandMark that a process carries, or "".
func MarkOf(pid int) string {
	for pair := range strings.SplitSeq(sys.Text(Path(pid, "environ"), mostEnvironmentBytes), "\x00") {
		if len(pair) > len(CommandMark("")) && strings.HasPrefix(pair, CommandMark("")) {
			return pair
		}
	}
	return ""
}

// FamilyOf is the command or job that these live processes are part of.
func FamilyOf(members []Process) *Family {
	family := NewFamily("_SANDKEEPER_NO_MARK=", 0)
	for _, member := range members {
		if mark := MarkOf(member.Pid); mark != "" {
			family.mark = mark
		}
		family.Led(member.Token)
	}
	return family
}

// Led adds a member that is alive or has only just died. The pid of one that died long ago may be a stranger's session.
func (family *Family) Led(leader Token) *Family {
	family.members[leader.Pid] = leader
	return family
}

// LedIfAlive is Led for a process that may have ended at any time.
func (family *Family) LedIfAlive(leader Token) *Family {
	if leader.IsAlive() {
		family.Led(leader)
	}
	return family
}

// gather finds the living members, and says whether any is new.
func (family *Family) gather() (grew bool) {
	table := List()
	family.hidden = nil
	alive := make(map[int]Token, len(table))
	for _, process := range table {
		alive[process.Pid] = process.Token
	}
	for again := true; again; {
		again, family.living = false, family.living[:0]
		for _, process := range table {
			if family.members[process.Pid] != process.Token && family.takesIn(process, alive) {
				family.members[process.Pid] = process.Token
				grew, again = true, true
			}
			if family.members[process.Pid] == process.Token {
				family.living = append(family.living, process)
			}
		}
	}
	return grew
}

func (family *Family) takesIn(process Process, alive map[int]Token) bool {
	if process.Started < family.since || process.Pid == os.Getpid() {
		return false
	}
	if parent, ok := family.members[process.Parent]; ok && alive[process.Parent] == parent {
		return true
	}
	// A session keeps its leader's pid from reuse.
	if leader, ok := family.members[process.Session]; ok {
		if now, isTaken := alive[process.Session]; !isTaken || now == leader {
			return true
		}
	}
	if family.strangers[process.Token] {
		return false
	}
	family.strangers[process.Token] = !Carries(process.Pid, family.mark) && !family.hides(process)
	return !family.strangers[process.Token]
}

func (family *Family) hides(process Process) bool {
	if !isHidden(process) {
		return false
	}
	if family.hidden == nil {
		family.hidden = hiddenCarriers(family.mark)
	}
	return family.hidden[process.Token]
}

// Living gives the members that are alive now.
func (family *Family) Living() []Process {
	family.gather()
	return family.living
}
