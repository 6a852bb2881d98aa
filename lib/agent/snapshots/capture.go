package snapshots

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/replica"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// Another holder can start a process while the rest are held still. Then what it has changed is copied again.
const mostPasses = 4

// CaptureRequest comes with the index of Base as its input.
type CaptureRequest struct {
	// Container is the sandbox's format and creation id.
	Container string
	Parts     []Part
	// Tree is to be made. Base is an earlier one, whose files it may share.
	Tree, Base string
}

type sizes struct {
	Bytes      int64 `json:"bytes"`
	WholeBytes int64 `json:"wholeBytes"`
}

// Capture sends the new tree's index.
func Capture(call *wire.Call, request CaptureRequest) (any, error) {
	index, err := readTexts(call.Input)
	if err != nil {
		return nil, err
	}
	// The helper is of the same image.
	image, err := viewOf("/proc/self", Part{Kind: "root", Target: "/"})
	if err != nil {
		return nil, err
	}
	total, err := beside(call, request.Container, func() (any, error) {
		var total sizes
		holdStill()
		for range mostPasses {
			if index, err = request.pass(image, index, &total); err != nil || !holdStill() {
				return total, err
			}
			request.Base = request.Tree
		}
		return nil, refusal("its processes would not hold still")
	})
	if err != nil {
		return nil, err
	}
	return total, index.send(call.Output)
}

func (request CaptureRequest) pass(image view, before texts, total *sizes) (texts, error) {
	draft, index, copied := request.Tree+".new", texts{}, map[string][]*replica.Entry{}
	total.WholeBytes = 0
	for _, part := range request.Parts {
		live, err := viewOf("/proc/1", part)
		if err != nil {
			return nil, err
		}
		if part.Kind == "root" {
			live.entries, index[removedName] = withoutImage(live, image)
		}
		twins := twinsOf(live, part, request.Base+"/"+part.Name, before[part.Name])
		if err := store(live, draft+"/"+part.Name, twins, total); err != nil {
			return nil, err
		}
		copied[part.Name] = live.entries
	}
	mapped := mappedInodes()
	for name, entries := range copied {
		index[name] = listingOf(entries, mapped)
	}
	return index, cmp.Or(os.RemoveAll(request.Tree), os.Rename(draft, request.Tree))
}

// withoutImage gives what differs from the image with the folders on the way to it, and the records of what is gone.
func withoutImage(live, image view) (kept []*replica.Entry, removed string) {
	originals, present, changed := byPath(image.entries), byPath(live.entries), paths{}
	for _, now := range live.entries {
		then := originals[now.Path]
		isSame := then != nil && now.Mode == then.Mode && now.Uid == then.Uid && now.Gid == then.Gid &&
			(now.IsFolder() || now.Size == then.Size && now.Mtim.Sec == then.Mtim.Sec && now.Ctim == then.Ctim)
		if !isSame {
			changed[now.Path] = true
		}
	}
	var gone strings.Builder
	for _, entry := range image.entries {
		if present[entry.Path] == nil && present[replica.Parent(entry.Path)].IsFolder() && !live.skipped.cover(entry.Path) {
			gone.WriteString(entry.Path + recordEnd)
		}
	}
	onTheWay := changed.ancestors()
	return slices.DeleteFunc(live.entries, func(entry *replica.Entry) bool { return !changed[entry.Path] && !onTheWay[entry.Path] }), gone.String()
}

// twinsOf finds the files of an earlier tree that still equal the live ones.
func twinsOf(live view, part Part, base, listing string) map[string]string {
	twins, isUnchanged := map[string]string{}, unchangedSince(listing)
	for _, entry := range live.entries {
		if entry.IsFolder() || !isUnchanged(entry) {
			continue
		}
		// A write through a mapping sets no time on a tmpfs, so there only their contents tell.
		twin := base + "/" + entry.Path
		if part.Kind != "memory" || !entry.Is(syscall.S_IFREG) || haveSameContents(live.root+entry.Path, twin) {
			twins[entry.Path] = twin
		}
	}
	return twins
}

func haveSameContents(onePath, otherPath string) bool {
	one, oneErr := replica.Open(onePath)
	defer one.Close()
	other, otherErr := replica.Open(otherPath)
	defer other.Close()
	ours, theirs := sys.Buffer(), sys.Buffer()
	defer sys.Recycle(ours)
	defer sys.Recycle(theirs)
	for oneErr == nil && otherErr == nil {
		var count, otherCount int
		count, oneErr = io.ReadFull(one, ours)
		otherCount, otherErr = io.ReadFull(other, theirs)
		if !bytes.Equal(ours[:count], theirs[:otherCount]) {
			return false
		}
	}
	return oneErr == otherErr && (oneErr == io.EOF || oneErr == io.ErrUnexpectedEOF)
}

func store(live view, to string, twins map[string]string, total *sizes) error {
	var needed int64
	for _, entry := range live.entries {
		total.WholeBytes += entry.Bytes()
		if twins[entry.Path] == "" {
			needed += entry.Bytes()
		}
	}
	total.Bytes += needed
	if err := cmp.Or(os.MkdirAll(to, 0o755), refuseWithoutRoom(to, needed)); err != nil {
		return err
	}
	return replica.Copy{From: live.root, To: to, Excuse: replica.Strict, Twins: twins}.Run(live.entries)
}

// A disk that ran full would harm every sandbox on it, if only for a moment.
func refuseWithoutRoom(folder string, needed int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(folder, &disk); err != nil {
		return err
	}
	if free := int64(disk.Bavail) * cmp.Or(disk.Frsize, disk.Bsize); needed > free {
		return refusal(fmt.Sprintf("the disk is full: it needs %.1f MiB, and %.1f MiB are free", float64(needed)/(1<<20), float64(free)/(1<<20)))
	}
	return nil
}
