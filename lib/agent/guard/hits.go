package guard

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// The limits, as the host knows them.
const (
	memoryHit  = "memory"
	pidsHit    = "pids"
	quotaHit   = "quota"
	reserveHit = "reserve"
)

// It has a line for each hit. In a file, every server of the sandbox sees them.
func hitsPath() string { return places.Run + "/hits" }

// noteHit comes before the kill, so that whoever sees the death can tell its cause.
func noteHit(limit string) {
	sys.Briefly(func() {
		// Linux may refuse O_CREAT on another user's file in a shared folder.
		for _, flags := range []int{0, os.O_CREATE | os.O_EXCL} {
			if file, err := os.OpenFile(hitsPath(), flags|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o666); err == nil {
				if flags != 0 {
					_ = file.Chmod(0o666)
				}
				_, _ = file.WriteString(limit + "\n")
				file.Close()
				return
			}
		}
	})
}

// Hits marks a moment, to ask later what the kernel or the guard has stopped since.
type Hits struct {
	kernel proc.Hits
	noted  int64
}

// SoFar marks now.
func SoFar() Hits {
	stat, _ := sys.Stat(hitsPath())
	return Hits{proc.Own().Hits(), stat.Size}
}

func (before Hits) notedSince() []string {
	if stat, _ := sys.Stat(hitsPath()); stat.Size <= before.noted {
		return nil
	}
	text := sys.Text(hitsPath(), 16*mebibyte)
	return strings.Fields(text[min(before.noted, int64(len(text))):])
}

func (before Hits) isOfDisk() bool {
	noted := before.notedSince()
	return slices.Contains(noted, quotaHit) || slices.Contains(noted, reserveHit)
}

// Since names the limits that have been hit, the gravest first.
func (before Hits) Since() []string {
	hit := append(proc.Own().Hits().Since(before.kernel), before.notedSince()...)
	return slices.DeleteFunc([]string{memoryHit, pidsHit, quotaHit, reserveHit}, func(limit string) bool { return !slices.Contains(hit, limit) })
}

// Behind gives the limits that may have ended a process with this status: they all end one with SIGKILL.
func (before Hits) Behind(status int) []string {
	if status != 128+int(syscall.SIGKILL) {
		return nil
	}
	return before.Since()
}
