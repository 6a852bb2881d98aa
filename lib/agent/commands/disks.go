package commands

import (
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// A quota refuses a write some blocks before the last.
const quotaSlackBytes = 1 << 20

var sizedFolders = sync.OnceValue(func() []string {
	if places.HostMark != "" {
		return nil
	}
	return ownMemoryDisks(sys.Text("/proc/self/mountinfo", 4<<20))
})

// ownMemoryDisks gives the user's folders that are a tmpfs of the sandbox's own.
func ownMemoryDisks(mountinfo string) (folders []string) {
	users := []string{"/tmp", "/var/tmp", "/workspace", "/home", "/root", places.Home}
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		// A folder of the host, which may be on a tmpfs too, has another root.
		if len(fields) > 4 && fields[3] == "/" && slices.Contains(users, fields[4]) && strings.Contains(line, " - tmpfs ") {
			folders = append(folders, fields[4])
		}
	}
	return folders
}

func isFull(folder string, disk syscall.Statfs_t) bool {
	slack := uint64(0)
	if folder == "/" {
		slack = quotaSlackBytes
	}
	return disk.Bavail*uint64(disk.Bsize) <= slack || disk.Ffree == 0 && disk.Files > 0
}

func fullFolders(hasDiskQuota bool) (full []string) {
	folders := sizedFolders()
	if hasDiskQuota {
		folders = append([]string{"/"}, folders...)
	}
	sys.Briefly(func() {
		for _, folder := range folders {
			var disk syscall.Statfs_t
			if syscall.Statfs(folder, &disk) == nil && isFull(folder, disk) {
				full = append(full, folder)
			}
		}
	})
	return full
}
