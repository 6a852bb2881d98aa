package project

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/files"
)

const bufferBytes = 256 << 10

type writer struct {
	work      string
	base      *baseline
	added     *bufio.Writer
	end       int64
	folders   map[string]bool
	buffer    []byte
	justSaved []*original
}

// Write puts each entry of its input in the workspace, the baseline or both. The baseline changes only if all of them came.
var Write = files.Serve(func(t files.Task, work, folder string) error {
	base, err := openBaseline(folder, os.O_RDWR|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	defer base.originals.Close()
	w := writer{work: work, base: base, folders: map[string]bool{}, buffer: make([]byte, bufferBytes)}
	w.added = bufio.NewWriterSize(base.originals, bufferBytes)
	if w.end, err = base.originals.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	host := bufio.NewReaderSize(t, bufferBytes)
	if err := eachEntry(host, func(e entry) error { return w.take(e, host) }); err != nil {
		return err
	}
	now := time.Now()
	for _, file := range w.justSaved {
		if !isSettled(file.sameAt, now) {
			file.sameAt = 0
		}
	}
	if err := w.added.Flush(); err != nil {
		return err
	}
	return base.save()
})

func (w *writer) take(e entry, host io.Reader) (err error) {
	contents, file := io.LimitReader(host, e.size), &original{mode: e.mode, size: e.size, offset: w.end}
	if e.note != inWork && e.mode == 0 {
		delete(w.base.byPath, e.path)
	} else if e.note != inWork {
		w.base.byPath[e.path], w.end = file, w.end+e.size
		w.justSaved = append(w.justSaved, file)
		contents = io.TeeReader(contents, w.added)
	}
	switch {
	case e.note == inBase:
		return w.copy(io.Discard, contents, e.size)
	case e.mode == 0:
		return w.remove(e.path)
	case e.mode == folderMode:
		return w.makeFolder(e.path)
	}
	if err := w.makeFolder(parentOf(e.path)); err != nil {
		return err
	}
	file.sameAt, err = w.put(e, contents)
	return err
}

func (w *writer) copy(to io.Writer, from io.Reader, size int64) error {
	// Without the wrapper, a file would copy with a buffer of its own.
	count, err := io.CopyBuffer(struct{ io.Writer }{to}, from, w.buffer)
	if err == nil && count < size {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (w *writer) makeFolder(path string) error {
	if w.folders[path] {
		return nil
	}
	w.folders[path] = true
	return os.MkdirAll(w.work+path, 0o777)
}

// remove takes the folders that it has emptied too, as git does.
func (w *writer) remove(path string) error {
	if err := os.Remove(w.work + path); err != nil && !os.IsNotExist(err) {
		return err
	}
	for path = parentOf(path); path != "" && syscall.Rmdir(w.work+path) == nil; path = parentOf(path) {
		delete(w.folders, path)
	}
	return nil
}

// put replaces what is there in one step. It gives the ctime of a file that is new.
func (w *writer) put(e entry, contents io.Reader) (ctime int64, err error) {
	path := w.work + e.path
	create := func(name string) (int64, error) { return w.create(name, e, contents) }
	if e.mode == linkMode {
		var target strings.Builder
		if err := w.copy(&target, contents, e.size); err != nil {
			return 0, err
		}
		create = func(name string) (int64, error) { return 0, os.Symlink(target.String(), name) }
	}
	if ctime, err = create(path); !os.IsExist(err) {
		return ctime, err
	}
	draft := parentOf(path) + "/.sandkeeper-draft"
	_ = os.Remove(draft)
	defer os.Remove(draft)
	if _, err = create(draft); err != nil {
		return 0, err
	}
	// An empty folder gives way.
	_ = syscall.Rmdir(path)
	return 0, os.Rename(draft, path)
}

// descriptor spares each file the system calls that an os.File makes for the poller.
type descriptor int

func (fd descriptor) Write(bytes []byte) (written int, err error) {
	for written < len(bytes) {
		count, err := syscall.Write(int(fd), bytes[written:])
		if err != nil && err != syscall.EINTR {
			return written, err
		}
		written += max(count, 0)
	}
	return written, nil
}

func (w *writer) create(path string, e entry, contents io.Reader) (ctime int64, err error) {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, e.mode&0o777)
	if err != nil {
		return 0, &os.PathError{Op: "create", Path: path, Err: err}
	}
	var stat syscall.Stat_t
	if err = cmp.Or(w.copy(descriptor(fd), contents, e.size), syscall.Fstat(fd, &stat), syscall.Close(fd)); err != nil {
		_ = syscall.Unlink(path)
	}
	return stat.Ctim.Nano(), err
}
