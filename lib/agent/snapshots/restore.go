package snapshots

import (
	"bufio"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/setup"
	"sandkeeper/agent/still"
	"sandkeeper/agent/wire"
)

// RestoreRequest comes with the chunks of its parts as its input, one after the other.
type RestoreRequest struct {
	Parts []Part
	// Folders are the mounts that are the sandbox's own. No other is written.
	Folders []string
	// Guarded are those of them that have files which the snapshot knows nothing of. Nothing is deleted there.
	Guarded []string
	// KeepsProfile: what the profile set in the snapshot holds for this container too.
	KeepsProfile bool
	// Flushes: the files are about to be the only copy.
	Flushes bool
	// KeepsReserve: it fails before a disk is full.
	KeepsReserve bool
}

// shortfall is what a restore could not do.
type shortfall struct {
	// Homeless are the targets that lie in another's mount.
	Homeless []string `json:"homeless"`
	// Denied counts the files that the sandbox's user may not write, and Missing those that the image was to have.
	Denied  int    `json:"denied"`
	Missing int    `json:"missing"`
	Example string `json:"example"`
	// Covered counts the files of data folders that have no place, such as those under a mount.
	Covered int `json:"covered"`
}

// Restore may be repeated.
func Restore(call *wire.Call, request RestoreRequest) (any, error) {
	end, err := begin(call)
	if err != nil {
		return nil, err
	}
	defer end()
	defer still.Begin().End()
	defer setup.Resettle()
	return restore(bufio.NewReaderSize(call.Input, 64<<10), request)
}

// Unpack runs in a helper, and fills a folder with each part of its input.
func Unpack(call *wire.Call, request RestoreRequest) (any, error) {
	for _, folder := range request.Folders {
		request.Parts = append(request.Parts, Part{"disk", folder})
	}
	// Every later fork counts on it, also after a loss of power.
	request.Flushes = true
	return restore(bufio.NewReaderSize(call.Input, 64<<10), request)
}

func restore(input io.Reader, request RestoreRequest) (*shortfall, error) {
	mounts, err := mountPoints()
	if err != nil {
		return nil, err
	}
	b := &builder{RestoreRequest: request, input: input, mounts: mounts, buffer: make([]byte, blockBytes)}
	for _, b.part = range request.Parts {
		if b.part.Kind == "own" {
			b.part.Target = ownFolder()
		}
		if err := b.build(); err != nil {
			return nil, err
		}
	}
	return &b.shortfall, nil
}

func isWithin(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }

// isForeign says whether the nearest mount on the way to a path is not the sandbox's own.
func (b *builder) isForeign(target string) bool {
	for ; target != "/" && !slices.Contains(b.Folders, target); target = path.Dir(target) {
		if b.mounts[target] {
			return true
		}
	}
	return false
}

// openTarget gives nil for a part that has no place. It makes what is missing on the way, and follows no link.
func (b *builder) openTarget() (*folder, error) {
	target := b.part.Target
	if !path.IsAbs(target) || path.Clean(target) != target {
		return nil, errDamaged
	}
	if b.part.Kind == "own" || slices.Contains(b.Folders, target) {
		return openFolder(target)
	}
	if b.isForeign(target) {
		b.Homeless = append(b.Homeless, target)
		return nil, nil
	}
	at, err := openFolder("/")
	for _, name := range strings.FieldsFunc(target, func(letter rune) bool { return letter == '/' }) {
		if err != nil {
			break
		}
		parent := at
		_ = syscall.Mkdirat(parent.fd, name, 0o755)
		at, err = parent.enter(name)
		parent.release()
	}
	if failed, ok := err.(*fs.PathError); ok && (isDenial(err) || failed.Err == syscall.ENOENT || failed.Err == syscall.ENOTDIR) {
		b.Homeless = append(b.Homeless, target)
		return nil, nil
	}
	return at, err
}

// Matches says whether the container has the files that a root part takes to be the image's. That part is its input.
func Matches(call *wire.Call, _ struct{}) (any, error) {
	end, err := begin(call)
	if err != nil {
		return nil, err
	}
	defer end()
	mounts, err := mountPoints()
	if err != nil {
		return nil, err
	}
	b, input, buffer := &builder{mounts: mounts}, bufio.NewReader(call.Input), make([]byte, blockBytes)
	matches, way := true, []string{}
	err = readPart(input, func(each *entry) error {
		if int(each.Depth) > len(way) {
			return errDamaged
		}
		way = append(way[:each.Depth], each.name)
		if each.Kind == isFile {
			return readRuns(input, each.Size, buffer, discard)
		}
		if at := path.Join("/", path.Join(way...)); each.Kind == isKept && !b.isForeign(at) && !isRoutine(at) {
			var stat syscall.Stat_t
			matches = matches && syscall.Lstat(at, &stat) == nil && each.describes(&stat)
		}
		return nil
	})
	return map[string]bool{"matches": matches}, err
}

// describes ignores the time, which differs between two builds of one image.
func (each *entry) describes(stat *syscall.Stat_t) bool {
	return kindOf(stat) == uint32(each.Mode)&syscall.S_IFMT && (kindOf(stat) != syscall.S_IFREG || stat.Size == each.Size)
}
