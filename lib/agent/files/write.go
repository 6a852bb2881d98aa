package files

import (
	"cmp"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// The kernel's own limit.
const mostLinks = 40

// write replaces a file with the input.
func write(t *task) error {
	return replace(t.Path, t.Owner, stamp{mode: t.Mode}, func(draft io.Writer) error {
		_ = t.begun()
		_, err := t.WriteTo(draft)
		return err
	})
}

// stamp has what a file is to get besides its contents.
type stamp struct {
	mode  *uint32
	mtime *time.Time
}

func (s stamp) put(path string) (err error) {
	if s.mtime != nil {
		err = setTime(path, *s.mtime)
	}
	if err == nil && s.mode != nil {
		err = chmod(path, *s.mode)
	}
	return err
}

// replace writes through a link, and keeps the file's owner and its other names, and its mode unless one is given.
// All of the data goes to a draft first. That is renamed into place if it can be, and otherwise copied in.
func replace(path, owner string, s stamp, fill func(io.Writer) error) error {
	path, old, err := fileToReplace(path)
	if err != nil {
		return err
	}
	permissions := os.FileMode(0o600)
	if old == nil && s.mode == nil {
		permissions = 0o666
	}
	draft, err := openDraft(parentOf(path), owner, permissions)
	isBeside := err == nil
	if !isBeside && old != nil {
		draft, err = openDraft(places.Scratch(), owner, permissions)
	}
	if err != nil {
		return err
	}
	defer discard(draft.Name())
	// A network file system may tell of a full disk only as the file is closed.
	if err := cmp.Or(fill(draft), draft.Close()); err != nil {
		return err
	}
	if old == nil {
		if err := s.put(draft.Name()); err != nil {
			return err
		}
		return rename(draft.Name(), path)
	}
	// Opened now, since it may get a mode that forbids that.
	whole, err := os.Open(draft.Name())
	if err != nil {
		return err
	}
	defer whole.Close()
	// A file that is itself a mount refuses the rename.
	if isBeside && old.Nlink == 1 && whole.Chown(int(old.Uid), int(old.Gid)) == nil &&
		(stamp{cmp.Or(s.mode, &old.Mode), s.mtime}).put(draft.Name()) == nil && rename(draft.Name(), path) == nil {
		return nil
	}
	// Only its owner may set its mode or time, and that must be known before it is overwritten.
	if s != (stamp{}) {
		if err := chmod(path, old.Mode); err != nil {
			return err
		}
	}
	if err := copyIn(whole, path); err != nil {
		return err
	}
	return s.put(path)
}

// fileToReplace gives the path that links lead to, and the file there, if any. For a new one it makes the folder.
func fileToReplace(given string) (path string, old *syscall.Stat_t, err error) {
	path = given
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !strings.HasPrefix(target, "/") {
			target = parentOf(path) + "/" + target
		}
		path = target
	}
	info, err := os.Stat(given)
	switch name := nameOf(path); {
	case name == "" || isMissing(err) && (name == "." || name == ".."):
		return path, nil, at("open", path, syscall.EISDIR)
	case err == nil:
		return path, factsOf(info), cmp.Or(mustBeRegular(path, info), at("write", path, sys.Access(path, sys.Write)))
	case !isMissing(err):
		return path, nil, err
	case path != given && nearest(path) != parentOf(path):
		return path, nil, refusal("broken-link", given)
	}
	return path, nil, makeFolder(parentOf(path))
}

func openDraft(folder, owner string, permissions os.FileMode) (*os.File, error) {
	sweep(folder, owner)
	draft := newDraft(folder, owner)
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		discard(draft)
	}
	return file, err
}

// copyIn has the file grow before any of it is overwritten, so that a full disk leaves it as it was.
func copyIn(draft *os.File, path string) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	old, err := file.Stat()
	whole, otherErr := draft.Stat()
	if err := cmp.Or(err, otherErr); err != nil {
		return err
	}
	buffer := sys.Buffer()
	defer sys.Recycle(buffer)
	copyPart := func(from, to int64) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(file, from), io.NewSectionReader(draft, from, to-from), buffer)
		return err
	}
	shared := min(old.Size(), whole.Size())
	if err := copyPart(shared, whole.Size()); err != nil {
		_ = file.Truncate(old.Size())
		return err
	}
	if err := copyPart(0, shared); err != nil {
		return err
	}
	return file.Truncate(whole.Size())
}
