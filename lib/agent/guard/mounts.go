package guard

import (
	"slices"
	"strings"

	"sandkeeper/agent/sys"
)

// mount is a line of proc_pid_mountinfo(5).
type mount struct {
	device, root, target, kind string
	isWritable                 bool
}

var escapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts() []mount { return parseMounts(sys.Text("/proc/self/mountinfo", 4*mebibyte)) }

// parseMounts leaves out those that a later one covers.
func parseMounts(mountinfo string) (mounts []mount) {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		if fields := strings.Fields(before); len(fields) > 5 {
			found := mount{device: fields[2], root: fields[3], target: escapes.Replace(fields[4]), isWritable: strings.HasPrefix(fields[5], "rw")}
			found.kind, _, _ = strings.Cut(after, " ")
			mounts = append(slices.DeleteFunc(mounts, func(other mount) bool { return other.target == found.target }), found)
		}
	}
	return mounts
}

// A folder of the host, which may be on a tmpfs too, has another root.
func (m mount) isOwnMemory() bool { return m.kind == "tmpfs" && m.root == "/" }

func isWithin(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func (m mount) isKernels() bool {
	return isWithin(m.target, "/proc") || isWithin(m.target, "/sys") || m.kind == "devpts" || m.kind == "mqueue"
}
