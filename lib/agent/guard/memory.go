package guard

import (
	"cmp"
	"os"
	"slices"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// Room for a shell and rm, in a sandbox whose files fill its memory.
const memorySlack = 16 * mebibyte

// memoryLimit covers the processes and the files in the sandbox's own tmpfs, as the kernel's would.
type memoryLimit struct {
	limit int64
	// ceiling is the limit; or a little over what is used, while that is more.
	ceiling int64
	room    int64
	folders []string
	// available is what the whole machine had at the last check.
	available int64
}

func meminfo(name string) int64 { return field(sys.Text("/proc/meminfo", 4096), name) << 10 }

func newMemoryLimit(mounts []mount, settings Settings, now *survey) *memoryLimit {
	made := &memoryLimit{limit: settings.MemoryMb * mebibyte}
	if settings.HalfOfMemory && !proc.Own().LimitsMemory() {
		made.limit = meminfo("MemTotal") / 2
	}
	if made.limit == 0 {
		return nil
	}
	for _, each := range mounts {
		// The whole of a tmpfs of the host's, such as its /tmp, looks like one of our own.
		if each.isOwnMemory() && each.isWritable && !each.isKernels() && !slices.Contains(settings.Mounted, each.target) {
			made.folders = append(made.folders, each.target)
		}
	}
	made.forgive(made.measure(now).all)
	return made
}

// mayBeReached costs one read, where a check takes several for each process.
func (m *memoryLimit) mayBeReached() bool {
	return m != nil && m.available-meminfo("MemAvailable") > m.room
}

type memoryUse struct {
	all, files int64
	// largest is one of the user's, if there is any.
	largest      proc.Process
	largestBytes int64
}

func (m *memoryLimit) measure(now *survey) (use memoryUse) {
	m.available = meminfo("MemAvailable")
	for _, folder := range m.folders {
		if free, size, ok := spaceOn(folder); ok {
			use.files += size - free
		}
	}
	use.all = use.files
	for _, process := range now.processes {
		use.all += int64(process.Pages) * int64(os.Getpagesize())
	}
	if use.all <= m.limit {
		return use
	}
	// That sum has what forks share several times, and the cache of files, which the kernel can drop.
	var private, shared, mostWhole int64
	users := now.users()
	for _, process := range now.processes {
		text, names := sys.Text(proc.Path(process.Pid, "smaps_rollup"), 4096), [2]string{"Pss_Anon", "Pss_Shmem"}
		if field(text, names[0]) == 0 {
			text, names = sys.Text(proc.Path(process.Pid, "status"), 4096), [2]string{"RssAnon", "RssShmem"}
		}
		own, mapped := field(text, names[0])<<10, field(text, names[1])<<10
		if own == 0 {
			own = field(text, "VmRSS") << 10
		}
		// Without shares, each of a database's workers shows all of the memory that they have in common.
		if private += own; names[1] == "Pss_Shmem" {
			shared += mapped
		} else {
			mostWhole = max(mostWhole, mapped)
		}
		if own+mapped > use.largestBytes && slices.Contains(users, process) {
			use.largest, use.largestBytes = process, own+mapped
		}
	}
	// Shared memory may be those same files.
	use.all = private + max(use.files, shared+mostWhole)
	return use
}

func (m *memoryLimit) forgive(used int64) {
	if m.ceiling = m.limit; used > m.limit-memorySlack {
		m.ceiling = max(used, m.limit) + memorySlack
	}
	m.room = m.ceiling - used
}

// checkMemory kills the largest process, as the kernel does; or the writers, if it is files that fill the memory.
func (w *watcher) checkMemory(now *survey) (hasKilled bool) {
	m := w.memory
	if m == nil {
		return false
	}
	use := m.measure(now)
	if use.all <= m.ceiling {
		before := m.ceiling
		m.forgive(use.all)
		m.ceiling = min(m.ceiling, before)
		m.room = m.ceiling - use.all
		return false
	}
	noteHit(memoryHit)
	if use.largestBytes < use.all-m.ceiling || use.largestBytes < memorySlack && use.files > use.all/2 {
		endCommands(writersOf(use.all-m.ceiling, now, w.earlier, anyWrites))
	}
	if use.largestBytes >= memorySlack || use.largestBytes > 0 && use.files <= use.all/2 {
		_ = proc.Signal(use.largest.Pid, syscall.SIGKILL)
		// Its memory counts until it has been given back.
		for deadline := time.Now().Add(time.Second); use.largest.IsAlive() && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	}
	// Only files are forgiven: while processes take too much, the next look kills the next of them.
	after := m.measure(takeSurvey())
	if m.ceiling = m.limit; after.files > after.all/2 {
		m.forgive(after.all)
	}
	m.room = max(m.ceiling-after.all, 0)
	return true
}

// checkPids ends the command or job that has the most threads.
func (w *watcher) checkPids(now *survey) (hasKilled bool) {
	users := now.users()
	if w.pids == 0 || now.threads() <= w.pids || len(users) == 0 {
		return false
	}
	bySession := map[int]uint64{}
	for _, process := range users {
		bySession[process.Session] += process.Threads
	}
	most := slices.MaxFunc(users, func(a, b proc.Process) int { return cmp.Compare(bySession[a.Session], bySession[b.Session]) })
	noteHit(pidsHit)
	endCommands(slices.DeleteFunc(users, func(process proc.Process) bool { return process.Session != most.Session }))
	return true
}
