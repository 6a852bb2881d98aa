package commands

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// What a record is of. Only a user's command is any other holder's to interrupt or count.
const (
	usersCommand = ""
	liveProcess  = "ours"
)

const recordPrefix = "channel."

var self = sync.OnceValue(func() proc.Token {
	process, _ := proc.Find(os.Getpid())
	return process.Token
})

// record lets other holders find what runs, whichever version they are, and a later agent what this one has left.
// It is a folder with the file `busy`: the command's number and pid, its kind, and the agent that runs it.
type record struct{ name, number string }

func newRecord(holder string) record {
	return record{holder + "-" + strconv.FormatUint(rand.Uint64(), 16), "1"}
}

func (r record) folder() string { return places.Run + "/" + recordPrefix + r.name }
func (r record) mark() string   { return r.name + "." + r.number + "." }

func (r record) publish(pid int, kind string) {
	_ = sys.MakeFolder(r.folder())
	_ = sys.Put(r.folder()+"/busy", fmt.Sprintf("%s %d\n%s\n%s\n", r.number, pid, kind, self()))
}

// finish comes before the result: from then on, what the command has left running is not to be killed with it.
func (r record) finish()   { sys.Remove(r.folder() + "/busy") }
func (r record) withdraw() { sys.Remove(r.folder()) }

func (r record) interruption() string { return r.folder() + "/" + r.number + ".interrupted" }
func (r record) wasInterrupted() bool { return sys.Exists(r.interruption()) }

type running struct {
	record
	kind  string
	shell proc.Process
	// The zero value for a command of 0.2.0, which had no agent.
	agent proc.Token
}

func (found running) end() bool {
	return proc.NewFamily(proc.CommandMark(found.mark()), found.shell.Started).LedIfAlive(found.shell.Token).End(proc.Grace)
}

func records() (all []running) {
	for _, entry := range sys.Names(places.Run) {
		name, isRecord := strings.CutPrefix(entry, recordPrefix)
		if !isRecord {
			continue
		}
		lines := append(strings.Split(sys.Text(places.Run+"/"+entry+"/busy", 256), "\n"), "", "")
		number, pidText, _ := strings.Cut(lines[0], " ")
		if pid, err := strconv.Atoi(pidText); err == nil && !strings.Contains(number, "/") {
			found := running{record: record{name, number}, kind: lines[1], agent: proc.ParseToken(lines[2])}
			if shell, isAlive := proc.Find(pid); isAlive {
				found.shell = shell
			}
			all = append(all, found)
		}
	}
	return all
}

func (holder *Holder) others() (commands []running) {
	for _, found := range records() {
		if found.kind == usersCommand && found.shell.Pid > 0 && !strings.HasPrefix(found.name, holder.name()+"-") {
			commands = append(commands, found)
		}
	}
	return commands
}

// CountOthers gives how many commands other holders are running.
func (holder *Holder) CountOthers() int { return len(holder.others()) }

// Interruption counts the commands that were killed, and those of which something is left.
type Interruption struct {
	Count     int `json:"count"`
	Survivors int `json:"survivors"`
}

// InterruptOthers kills the commands of other holders, who then report them as interrupted.
func (holder *Holder) InterruptOthers() (done Interruption) {
	victims := holder.others()
	ended := make(chan bool)
	for _, victim := range victims {
		_ = sys.Put(victim.interruption(), "")
		go func() { ended <- victim.end() }()
	}
	for done.Count < len(victims) {
		if done.Count++; !<-ended {
			done.Survivors++
		}
	}
	return done
}

// EndOrphans kills what an agent was running when it died. Its hosts have been told that those are lost.
func EndOrphans() {
	for _, found := range records() {
		if found.agent.Pid > 0 && !found.agent.IsAlive() {
			// The pid may be a stranger's by now, and the shell's own carries the mark.
			found.shell = proc.Process{}
			found.end()
			found.withdraw()
		}
	}
}
