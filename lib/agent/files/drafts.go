package files

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sandkeeper/agent/places"
)

// What is being written has a name of its own until it is whole.
const draftPrefix = ".sandkeeper-draft-"

var (
	draftCount atomic.Int64
	liveDrafts sync.Map
)

// newDraft only names it. Call discard on every way out.
func newDraft(folder, owner string) string {
	name := fmt.Sprintf("%s%s-%s-%d-%d", draftPrefix, owner, places.Container, draftCount.Add(1), os.Getpid())
	liveDrafts.Store(name, true)
	return folder + "/" + name
}

func discard(draft string) {
	defer liveDrafts.Delete(nameOf(draft))
	if os.RemoveAll(draft) == nil {
		return
	}
	if real, err := filepath.EvalSymlinks(parentOf(draft)); err == nil {
		_ = filepath.WalkDir(real+"/"+nameOf(draft), func(path string, found fs.DirEntry, err error) error {
			if err == nil && found.IsDir() {
				_ = chmod(path, 0o700)
			}
			return nil
		})
	}
	_ = os.RemoveAll(draft)
}

// sweep deletes the drafts that were left by an agent that was killed, or a container that was removed, in a write.
func sweep(folder, owner string) {
	names, _ := namesIn(folder)
	for _, name := range names {
		if strings.HasPrefix(name, draftPrefix) && isStale(folder, name, owner) {
			discard(folder + "/" + name)
		}
	}
}

func isStale(folder, name, owner string) bool {
	if _, isLive := liveDrafts.Load(name); isLive {
		return false
	}
	if strings.HasPrefix(name, draftPrefix+owner+"-"+places.Container+"-") {
		pid, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
		return pid == os.Getpid() || syscall.Kill(pid, 0) == syscall.ESRCH
	}
	if strings.HasPrefix(name, draftPrefix+owner+"-") {
		return true
	}
	// Another container that has this folder may still be writing it.
	info, err := os.Lstat(folder + "/" + name)
	return err == nil && time.Since(time.Unix(factsOf(info).Ctim.Unix())) > 24*time.Hour
}
