package proc

import (
	"os"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// It gives about a third of the usual share of a CPU that others want too.
const niceness = 5

// yield puts a new process, and all that it starts, behind the host's and the agent's: for the CPU, and when memory runs out.
func yield(pid int) {
	if places.HostMark != "" {
		return
	}
	sys.Briefly(func() {
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, pid, niceness)
		// With no cgroup, Linux may share the CPU between sessions first, each by a niceness of its own.
		for file, value := range map[string]string{"oom_score_adj": "1000", "autogroup": "5"} {
			_ = os.WriteFile(Path(pid, file), []byte(value), 0)
		}
	})
}
