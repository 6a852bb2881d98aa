package guard

import (
	"slices"
	"time"

	"sandkeeper/agent/proc"
)

// Growth that no write explains is blamed on whatever runs only if it comes again within this time.
const repeatTime = 10 * time.Second

var unexplainedAt time.Time

// writersOf gives the processes behind an excess of that many bytes. A server that only adds to its log is not among them.
func writersOf(excess int64, now, earlier *survey, of measure) []proc.Process {
	wrote := func(process proc.Process) int64 {
		return of(now.tallies[process.Token]) - of(earlier.tallies[process.Token])
	}
	// The agent has the counts of the commands that have ended. If that is the most, nobody may be left to stop.
	most := int64(1)
	for _, process := range now.processes {
		most = max(most, wrote(process))
	}
	if most >= excess/4 || now.sumSince(earlier, of) >= excess/2 {
		return slices.DeleteFunc(now.users(), func(process proc.Process) bool { return wrote(process)*4 < most })
	}
	// Space can be claimed with no write, as by fallocate.
	isRepeated := time.Since(unexplainedAt) < repeatTime
	unexplainedAt = time.Now()
	return slices.DeleteFunc(now.activeSince(earlier), func(process proc.Process) bool {
		return !isRepeated && !now.isHidden(process)
	})
}

// endCommands kills the whole command or job of each process, since a loop would start the next writer.
func endCommands(culprits []proc.Process) {
	for _, culprit := range culprits {
		if !culprit.IsAlive() || !proc.MaySignal(culprit.Pid) {
			continue
		}
		members := []proc.Process{culprit}
		if leader, isAlive := proc.Find(culprit.Session); isAlive && !isOurs(leader) {
			members = append(members, leader)
		}
		proc.FamilyOf(members).End(0)
	}
}
