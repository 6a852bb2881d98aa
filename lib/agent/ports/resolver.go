package ports

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sandkeeper/agent/sys"
)

const (
	resolvConf    = "/etc/resolv.conf"
	ownNameServer = "nameserver 127.0.0.1\n"
)

// isContainers is false for a file that the user has mounted, which may be the host's own.
func isContainers(path, mountinfo string) bool {
	isOwn := true
	for line := range strings.Lines(mountinfo) {
		if fields := strings.Fields(line); len(fields) > 4 && strings.HasPrefix(path+"/", fields[4]+"/") {
			// Each engine keeps its file in a folder that is named for the container.
			isOwn, _ = regexp.MatchString(`/[0-9a-f]{64}/(userdata/)?resolv\.conf$`, fields[3])
		}
	}
	return isOwn && mountinfo != ""
}

// nameOwnServer is for where the backend could not see to it.
func nameOwnServer() {
	if sys.Text(resolvConf, 4096) == ownNameServer {
		return
	}
	mountinfo := sys.Text("/proc/self/mountinfo", 4<<20)
	sys.Briefly(func() {
		path, err := filepath.EvalSymlinks(resolvConf)
		if err != nil {
			path = resolvConf
		}
		if isContainers(path, mountinfo) {
			_ = os.WriteFile(path, []byte(ownNameServer), 0o644)
		}
	})
}
