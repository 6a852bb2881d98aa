package proc

import (
	"path"
	"slices"
	"strings"
	"sync"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const smallFileBytes = 64 << 10

// Cgroup has the folders in which the kernel tells of the sandbox's own limits. Each is "" if the sandbox has none.
type Cgroup struct {
	pids, memory, cpu string
	// Whether memory and cpu are of version 1.
	isOldMemory, isOldCPU bool
}

// Own is the sandbox's.
var Own = sync.OnceValue(func() Cgroup {
	if places.HostMark != "" {
		return Cgroup{}
	}
	return findCgroup("/sys/fs/cgroup", sys.Text("/proc/self/cgroup", smallFileBytes))
})

func findCgroup(root, membership string) (found Cgroup) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// An engine mounts either the whole hierarchy or the container's part alone.
		folder := path.Join(root, fields[1], fields[2])
		if !sys.Exists(folder) {
			folder = path.Join(root, fields[1])
		}
		controllers := strings.Split(fields[1], ",")
		switch {
		case fields[1] == "":
			if beganWithContainer(folder) {
				found = Cgroup{pids: folder, memory: folder, cpu: folder}
			}
		case !isNamedForContainer(path.Base(fields[2])):
		case slices.Contains(controllers, "pids"):
			found.pids = folder
		case slices.Contains(controllers, "memory"):
			found.memory, found.isOldMemory = folder, true
		case slices.Contains(controllers, "cpuacct"):
			found.cpu, found.isOldCPU = folder, true
		}
	}
	return found
}

// Version 2 lists an outsider as 0. A cgroup that was there before the container begins with one.
func beganWithContainer(folder string) bool {
	first, _, _ := strings.Cut(sys.Text(folder+"/cgroup.procs", 64), "\n")
	return number(first) > 0
}

// Version 1 hides other processes, so only the name tells: engines put the container's id in it.
func isNamedForContainer(name string) bool {
	isNotHex := func(letter rune) bool { return !strings.ContainsRune("0123456789abcdef", letter) }
	isID := func(part string) bool { return len(part) >= 16 }
	return len(name) >= 64 && slices.ContainsFunc(strings.FieldsFunc(name, isNotHex), isID)
}

// counter reads the number after a field's name, or with no name the file's only number. It gives -1 for none.
func counter(folder, file, field string) int64 {
	if folder == "" {
		return -1
	}
	for line := range strings.Lines(sys.Text(folder+"/"+file, smallFileBytes)) {
		name, value, hasName := strings.Cut(strings.TrimSpace(line), " ")
		if !hasName {
			name, value = "", name
		}
		if name == field && value != "max" {
			return int64(number(value))
		}
	}
	return -1
}

// HasRoom says whether the pid limit, as far as it shows, leaves room for that many more processes or threads.
func (cgroup Cgroup) HasRoom(pids int) bool {
	most := counter(cgroup.pids, "pids.max", "")
	return most < 0 || most-counter(cgroup.pids, "pids.current", "") >= int64(pids)
}

// Hits counts the forks that the pid limit has refused, and the processes that the memory limit has killed.
// Each is -1 if it can't be told.
type Hits struct{ pids, memory int64 }

// Hits gives the counts so far.
func (cgroup Cgroup) Hits() Hits {
	hits := Hits{pids: counter(cgroup.pids, "pids.events", "max"), memory: -1}
	eventsFile := "memory.events"
	if cgroup.isOldMemory {
		eventsFile = "memory.oom_control"
	}
	// With no limit, a kill is the machine's doing.
	if cgroup.LimitsMemory() {
		hits.memory = counter(cgroup.memory, eventsFile, "oom_kill")
	}
	return hits
}

// LimitsMemory says whether the kernel has a limit for the sandbox, as far as it shows.
func (cgroup Cgroup) LimitsMemory() bool {
	file := "memory.max"
	if cgroup.isOldMemory {
		file = "memory.limit_in_bytes"
	}
	// Version 1 writes "none" as a number of 19 digits.
	limit := counter(cgroup.memory, file, "")
	return limit >= 0 && limit < 1e18
}

// Since names the limits that were hit in between, the gravest first.
func (hits Hits) Since(before Hits) (limits []string) {
	if before.memory >= 0 && hits.memory > before.memory {
		limits = append(limits, "memory")
	}
	if before.pids >= 0 && hits.pids > before.pids {
		limits = append(limits, "pids")
	}
	return limits
}
