// Package places knows where things are in a sandbox. lib/agent/README.md describes them.
package places

import (
	"cmp"
	"os"
	"strings"

	"sandkeeper/agent/sys"
)

// Build tells this agent from those of other versions. The linker sets it.
var Build = "unbuilt"

// Door is where a backend mounts the host's folder for this container.
const Door = "/dev/.sandkeeper-host"

// StandIns is where sudo and its like are linked to StandIn, which is a link to the agent.
const StandIns = "/usr/local/bin"

// StandIn is there only in a sandbox that has those links.
func StandIn() string { return Run + "/stand-in" }

// A backend without containers sets the variables.
var (
	// Run is empty at each start.
	Run = cmp.Or(os.Getenv("_SANDKEEPER_RUN"), "/dev/.sandkeeper")
	// OwnDisk outlasts a sleep, where it can be written.
	OwnDisk   = cmp.Or(os.Getenv("_SANDKEEPER_KEPT"), "/var/lib/sandkeeper")
	Workspace = cmp.Or(os.Getenv("_SANDKEEPER_WORKSPACE"), "/workspace")
	// Container is the format and the creation id.
	Container = os.Getenv("_SANDKEEPER_CONTAINER")
	// HostMark is set if the sandbox is only some of the host's processes: those that carry it.
	HostMark = os.Getenv("_SANDKEEPER_HOST")
	// Apart are the paths that count as mounts, though a hosted service makes plain folders or links of them.
	Apart = strings.Fields(os.Getenv("_SANDKEEPER_APART"))
	// Guest is the user that this server is for, if a call has named one other than the sandbox's own.
	Guest = os.Getenv("_SANDKEEPER_GUEST")
	Home  = home()
	// ImageDirectory is the image's WORKDIR. Unless the backend says otherwise, its processes start there.
	ImageDirectory = cmp.Or(os.Getenv("_SANDKEEPER_WORKDIR"), workingDirectory())
)

// An engine gives "/" to a user that the image doesn't know.
func home() string {
	if given := os.Getenv("HOME"); given != "" && given != "/" {
		return given
	}
	return "/root"
}

func workingDirectory() string {
	directory, _ := os.Getwd()
	return cmp.Or(directory, "/")
}

// Kept is the folder of the shells' state and the jobs. It is made again if a command has deleted it.
func Kept() string {
	// Only that part of it is open to every user.
	if Guest != "" && sys.May(sys.Write, OwnDisk+"/jobs") {
		return OwnDisk
	}
	if sys.May(sys.Write, OwnDisk) || sys.MakeFolder(OwnDisk) == nil && sys.May(sys.Write, OwnDisk) {
		return OwnDisk
	}
	return Run
}

// Scratch is a folder of ours that this server's user can write.
func Scratch() string {
	if Guest != "" {
		return Kept() + "/jobs"
	}
	return Kept()
}

// Resolve makes a whole path of a user's. It leaves "." and ".." to the kernel, since links decide what they mean.
func Resolve(path, from string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return Home + path[1:]
	case path == "/workspace" || strings.HasPrefix(path, "/workspace/"):
		return Workspace + strings.TrimPrefix(path, "/workspace")
	case strings.HasPrefix(path, "/"):
		return path
	}
	return strings.TrimSuffix(from, "/") + "/" + path
}

// Start is the sandbox's first directory, from its `cwd` option.
func Start(option string) string {
	if option == "image" {
		option = ImageDirectory
	}
	return Resolve(option, ImageDirectory)
}
