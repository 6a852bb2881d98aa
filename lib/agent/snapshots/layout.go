package snapshots

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

type paths map[string]bool

func mountPoints() (paths, error) {
	found, err := sys.MountPoints()
	for _, path := range places.Apart {
		found[path] = true
	}
	return found, err
}

// What speaks of processes, what is the engine's, and what is a part of its own.
func isNotOfRoot(path string) bool {
	return path == "/run" || path == "/.dockerenv" || path == places.OwnDisk
}

// isStandIn tells our `sudo` and its like, which each container gets if it needs them.
func isStandIn(in *folder, name string) bool {
	if in.path != places.StandIns {
		return false
	}
	target, _ := os.Readlink(in.shortPathOf(name))
	return target == places.StandIn()
}

// ownFolder is where the sandbox's own server keeps its state, also for root's guest server.
func ownFolder() string {
	if places.Guest == "" {
		return places.Kept()
	} else if sys.May(sys.Write, places.OwnDisk) {
		return places.OwnDisk
	}
	return places.Run
}

// isOwnState picks among the names in the agent's folder. Jobs are processes, and an agent that was sent is the host's.
func isOwnState(folder, name string) bool {
	if folder == places.Run {
		return name == "shells" || name == "login"
	}
	return name != "jobs" && !strings.HasPrefix(name, "sandkeeper.") && !strings.HasPrefix(name, "arriving.")
}

// isRoutine tells a change that every container makes by itself, or that nobody counts on.
func isRoutine(path string) bool {
	return slices.Contains([]string{"/etc/gitconfig", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/mtab"}, path) ||
		strings.HasPrefix(path, "/tmp/") || strings.HasPrefix(path, "/var/tmp/")
}

const (
	overlayMagic = 0x794c7630
	tmpfsMagic   = 0x01021994
)

func (in *folder) isOn(filesystem int64) bool {
	var disk syscall.Statfs_t
	return syscall.Fstatfs(in.fd, &disk) == nil && disk.Type == filesystem
}
