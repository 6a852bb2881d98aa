package snapshots

import (
	"crypto/sha256"
	"strconv"
	"strings"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/still"
	"sandkeeper/agent/sys"
)

// The longest that the clock of a file's times stands still.
const clockTick = 10 * time.Millisecond

// memo remembers which chunks some entries came to, for as long as their inodes show no change. So they are not read again.
type memo struct {
	// earlier is from the capture before this one. What this one does not use of it is forgotten.
	earlier, current map[hash][]hash
	// What changed after settled, or is mapped, may change again and its times not show it.
	settled time.Time
	mapped  map[uint64]bool
	scratch []byte
}

func (m *memo) beginPass(isStill bool) {
	m.settled, m.mapped = time.Now().Add(-clockTick), mappedInodes(isStill)
}

func (m *memo) isSettled(each *found) bool {
	changed := time.Unix(each.changed.Unix())
	// A filesystem may count whole seconds.
	if each.changed.Nsec == 0 {
		changed = changed.Add(2 * time.Second)
	}
	return changed.Before(m.settled) && !m.mapped[each.inode]
}

// identify gives false for entries whose chunks can't be remembered. `use` sets apart what is made of them.
func (m *memo) identify(use string, entries []*found) (hash, bool) {
	m.scratch = append(m.scratch[:0], use...)
	for _, each := range entries {
		if !m.isSettled(each) {
			return hash{}, false
		}
		m.scratch = order.AppendUint64(order.AppendUint64(each.appendTo(m.scratch), each.inode), uint64(each.changed.Nano()))
	}
	return sha256.Sum256(m.scratch), true
}

// mappedInodes are those of files that a process can write through memory, which sets no time.
func mappedInodes(isStill bool) map[uint64]bool {
	inodes := map[uint64]bool{}
	for _, process := range proc.List() {
		path := proc.Path(process.Pid, "maps")
		maps := sys.Text(path, 64<<20)
		if owner, ok := sys.Stat(path); maps == "" && ok && !process.IsAgent() && process.Pid != 1 && sys.MayChangeUser() {
			if !isStill {
				defer still.Begin().End()
				isStill = true
			}
			actingAs(int(owner.Uid), int(owner.Gid), func() { maps = sys.Text(path, 64<<20) })
		}
		for line := range strings.Lines(maps) {
			if !strings.Contains(line, " rw-s ") && !strings.Contains(line, " rwxs ") {
				continue
			}
			if fields := strings.Fields(line); len(fields) > 4 {
				inode, _ := strconv.ParseUint(fields[4], 10, 64)
				inodes[inode] = true
			}
		}
	}
	delete(inodes, 0)
	return inodes
}
