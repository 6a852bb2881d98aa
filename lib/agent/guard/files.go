package guard

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

// A file's times come from a clock that is up to a tick behind.
const clockTick = 10 * time.Millisecond

// ownFolders says where the sandbox's own files are: on the container's disk, and in the mounts that we gave it.
type ownFolders struct {
	mounts []string
	// elsewhere has the target of every mount.
	elsewhere map[string]bool
	// On the container's disk, what has not changed since createdAt is the image's.
	createdAt time.Time
	// isLayered: a change gives a new time to every folder above it, so the others need not be entered.
	isLayered bool
}

func findOwnFolders(mounts []mount, settings Settings) *ownFolders {
	ours := slices.DeleteFunc([]string{places.Workspace, places.Home, "/root", places.OwnDisk, places.ImageDirectory}, func(folder string) bool {
		return slices.Contains(settings.Mounted, folder)
	})
	// A backend that knows of more mounts than the host says which folders are ours.
	if given, isGiven := os.LookupEnv("_SANDKEEPER_FOLDERS"); isGiven {
		ours = strings.Split(given, ":")
	}
	found := &ownFolders{elsewhere: map[string]bool{}}
	for _, each := range mounts {
		found.elsewhere[each.target] = true
		if each.target == "/" {
			found.isLayered = strings.Contains(each.kind, "overlay")
		} else if slices.Contains(ours, each.target) && !each.isOwnMemory() {
			found.mounts = append(found.mounts, each.target)
		}
	}
	// A layer is made with its container. Any other kind of disk may be as old as the image, or be filled after it is made.
	var isKnown bool
	if found.createdAt, isKnown = sys.Born("/"); !isKnown || !found.isLayered {
		found.createdAt = startedAt()
	}
	return found
}

func startedAt() time.Time {
	first, _ := proc.Find(1)
	uptime, _, _ := strings.Cut(sys.Text("/proc/uptime", 64), " ")
	sinceBoot, _ := time.ParseDuration(uptime + "s")
	return time.Now().Add(time.Duration(first.Started)*clockTick - sinceBoot)
}

// usage counts the blocks of files, and so a sparse file for what it holds.
type usage struct {
	all int64
	// recent is the part that is in large files made after `since`.
	recent int64
	since  time.Time
	linked map[[2]uint64]bool
	// mustEnd, if there is one, is asked after every so many names.
	mustEnd  func() bool
	names    int
	hasEnded bool
}

func (found *usage) goesOn() bool {
	if found.names++; found.mustEnd != nil && found.names%1024 == 0 && found.mustEnd() {
		found.hasEnded = true
	}
	return !found.hasEnded
}

func measureFiles(folders *ownFolders, since time.Time) *usage {
	found := &usage{since: since.Add(-clockTick), linked: map[[2]uint64]bool{}}
	found.addFolder(folders, "", folders.createdAt)
	for _, folder := range folders.mounts {
		found.addFolder(folders, folder, time.Time{})
	}
	found.addDeleted(folders)
	return found
}

func (found *usage) add(path string, stat *syscall.Stat_t) {
	if stat.Nlink != 1 && stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		id := [2]uint64{stat.Dev, stat.Ino}
		if found.linked[id] {
			return
		}
		found.linked[id] = true
	}
	bytes := stat.Blocks * 512
	found.all += bytes
	if bytes >= noticeableFall && time.Unix(stat.Ctim.Unix()).After(found.since) {
		if born, isKnown := sys.Born(path); isKnown && born.After(found.since) {
			found.recent += bytes
		}
	}
}

func (found *usage) addFolder(folders *ownFolders, folder string, imageUntil time.Time) {
	open, err := os.OpenFile(folder+"/", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer open.Close()
	for names := []string(nil); err == nil; {
		names, err = open.Readdirnames(1024)
		for _, name := range names {
			if !found.goesOn() {
				return
			}
			path := folder + "/" + name
			var stat syscall.Stat_t
			if folders.elsewhere[path] || syscall.Lstat(path, &stat) != nil {
				continue
			}
			isOwn := !time.Unix(stat.Ctim.Unix()).Before(imageUntil)
			if isOwn {
				found.add(path, &stat)
			}
			if stat.Mode&syscall.S_IFMT == syscall.S_IFDIR && (isOwn || !folders.isLayered) {
				found.addFolder(folders, path, imageUntil)
			}
		}
	}
}

// addDeleted counts the files that have no name any more, and take room for as long as they are open.
func (found *usage) addDeleted(folders *ownFolders) {
	for _, process := range proc.List() {
		for _, descriptor := range sys.Names(proc.Path(process.Pid, "fd")) {
			path := proc.Path(process.Pid, "fd/"+descriptor)
			name, _ := os.Readlink(path)
			var stat syscall.Stat_t
			if strings.HasSuffix(name, " (deleted)") && folders.holds(name) && syscall.Stat(path, &stat) == nil && stat.Nlink == 0 {
				found.add(path, &stat)
			}
		}
	}
}

func (folders *ownFolders) holds(path string) bool {
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/memfd:") {
		return false
	}
	for path != "" && !folders.elsewhere[path] {
		path = path[:strings.LastIndexByte(path, '/')]
	}
	return path == "" || slices.Contains(folders.mounts, path)
}
