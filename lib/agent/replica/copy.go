package replica

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// See lseek(2).
const (
	seekData = 3
	seekHole = 4
)

// Copy is from one tree to another. It never writes into a file that exists.
type Copy struct {
	From, To string
	Excuse   func(error) error
}

// Run makes the entries, whose parents come first. Of those that exist it takes only folders.
func (job Copy) Run(entries []*Entry) error {
	firstNames := map[[2]uint64]string{}
	for _, entry := range entries {
		to, file := job.To+"/"+entry.Path, [2]uint64{entry.Dev, entry.Ino}
		var err error
		if first, isKnown := firstNames[file]; isKnown {
			err = os.Link(first, to)
		} else if err = job.make(entry, to); err == nil && entry.hasOtherNames() {
			firstNames[file] = to
		}
		if job.Excuse(err) != nil {
			return err
		}
	}
	// Last, since filling a folder changes its time, and its mode may forbid that.
	for _, entry := range slices.Backward(entries) {
		if entry.IsFolder() {
			if err := job.finish(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

func (job Copy) make(entry *Entry, to string) (err error) {
	switch from := job.From + "/" + entry.Path; {
	case entry.IsFolder():
		if there, err := os.Lstat(to); err == nil && there.IsDir() {
			return nil
		}
		return os.Mkdir(to, 0o700)
	case entry.Is(syscall.S_IFREG):
		err = copyFile(from, to)
	case entry.Is(syscall.S_IFLNK):
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		if err = syscall.Mknod(to, entry.Mode&syscall.S_IFMT|0o600, 0); err != nil {
			err = &fs.PathError{Op: "mknod", Path: to, Err: err}
		}
	}
	if err != nil {
		return err
	}
	return job.finish(entry)
}

func (job Copy) finish(entry *Entry) error {
	if entry.IsFolder() || entry.Is(syscall.S_IFREG) {
		copyAttributes(job.From+"/"+entry.Path, job.To+"/"+entry.Path)
	}
	return Settle(job.To, entry, job.Excuse)
}

// Open reads a file, and neither follows a link nor waits for a FIFO that has taken its place.
func Open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

func copyFile(from, to string) error {
	source, err := Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(copyData(source, target), target.Close())
}

func copyData(source, target *os.File) error {
	size, err := source.Seek(0, io.SeekEnd)
	for start, end := int64(0), int64(0); err == nil && end < size; {
		if start, err = source.Seek(end, seekData); errors.Is(err, syscall.ENXIO) {
			return target.Truncate(size)
		} else if err != nil {
			// The filesystem knows nothing of holes.
			start, end = end, size
		} else if end, err = source.Seek(start, seekHole); err != nil || end <= start {
			end = size
		}
		_, seekingSource := source.Seek(start, io.SeekStart)
		_, seekingTarget := target.Seek(start, io.SeekStart)
		if err = cmp.Or(seekingSource, seekingTarget); err == nil {
			_, err = io.Copy(target, io.LimitReader(source, end-start))
		}
	}
	return err
}
