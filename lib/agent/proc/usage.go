package proc

import (
	"os"
	"slices"
	"strings"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const (
	// USER_HZ is 100 on every architecture that has containers.
	msPerTick       = 10
	maxCommandBytes = 1024
)

// Usage is the whole sandbox's.
type Usage struct {
	MemoryBytes int64 `json:"memoryBytes"`
	CPUMs       int64 `json:"cpuMs"`
	Pids        int64 `json:"pids"`
}

// InSandbox is List without the host's own processes, where those can be seen.
func InSandbox() []Process {
	return slices.DeleteFunc(List(), func(process Process) bool {
		return places.HostMark != "" && !Carries(process.Pid, "_SANDKEEPER_HOST="+places.HostMark)
	})
}

// Usage takes the kernel's counters, and where there are none, adds up these processes.
func (cgroup Cgroup) Usage(processes []Process) (usage Usage) {
	for _, process := range processes {
		usage.MemoryBytes += int64(process.Pages) * int64(os.Getpagesize())
		usage.CPUMs += int64(process.Ticks+process.ChildTicks) * msPerTick
		usage.Pids += int64(process.Threads)
	}
	memoryFile, cacheField := "memory.current", "inactive_file"
	if cgroup.isOldMemory {
		memoryFile, cacheField = "memory.usage_in_bytes", "total_inactive_file"
	}
	// As `docker stats` has it: without the cache that the kernel would give up first.
	if memory := counter(cgroup.memory, memoryFile, ""); memory >= 0 {
		usage.MemoryBytes = max(memory-max(counter(cgroup.memory, "memory.stat", cacheField), 0), 0)
	}
	cpuFile, cpuField, perMs := "cpu.stat", "usage_usec", int64(1e3)
	if cgroup.isOldCPU {
		cpuFile, cpuField, perMs = "cpuacct.usage", "", 1e6
	}
	if cpu := counter(cgroup.cpu, cpuFile, cpuField); cpu >= 0 {
		usage.CPUMs = cpu / perMs
	}
	if pids := counter(cgroup.pids, "pids.current", ""); pids >= 0 {
		usage.Pids = pids
	}
	return usage
}

// CommandLine gives its beginning, with spaces between the arguments; or else the name in brackets.
func (process Process) CommandLine() string {
	line := strings.TrimRight(strings.ReplaceAll(sys.Text(Path(process.Pid, "cmdline"), maxCommandBytes), "\x00", " "), " ")
	if line == "" {
		return "[" + process.Name + "]"
	}
	return line
}
