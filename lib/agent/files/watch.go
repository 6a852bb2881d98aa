package files

import (
	"context"
	"encoding/binary"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"sandkeeper/agent/sys"
)

// The kernel's own limits are for each user of the whole machine, so one sandbox must not use them up.
const (
	mostWatches        = 16
	mostWatchedFolders = 8192
)

const watchedEvents = syscall.IN_CREATE | syscall.IN_MODIFY | syscall.IN_ATTRIB | syscall.IN_DELETE | syscall.IN_MOVE |
	syscall.IN_DELETE_SELF | syscall.IN_MOVE_SELF | syscall.IN_ONLYDIR | syscall.IN_EXCL_UNLINK

var watchCount atomic.Int32

// change is a note. A rename is "renamed" under the old name, and "created" under the new.
type change struct {
	Type     string `json:"type"`
	Path     string `json:"path"`
	IsFolder bool   `json:"isFolder,omitempty"`
}

type watcher struct {
	queue       *sys.File
	root        string
	isRecursive bool
	tell        func(change)
	// By watch descriptor, each as an entry's path.
	folders map[int32]string
	// The cookie of the last draft that was renamed.
	placed uint32
}

// watch notes the changes in a folder until it is dropped, or the folder is gone.
func watch(t *task) error {
	defer watchCount.Add(-1)
	if watchCount.Add(1) > mostWatches {
		return refusal("too-many-watches", t.Path)
	}
	w, err := newWatcher(t.Path, t.Recursive, func(c change) { _ = t.Note(c) })
	if err != nil {
		return err
	}
	defer w.queue.Close()
	defer context.AfterFunc(t, w.queue.StopReading)()
	for err = t.begun(); err == nil; {
		resume := t.idle()
		events, readErr := w.queue.ReadPooled()
		resume()
		if err = readErr; err == nil {
			err = w.take(events)
			sys.Recycle(events)
		}
	}
	if t.Err() != nil {
		return nil
	}
	return err
}

func newWatcher(root string, isRecursive bool, tell func(change)) (*watcher, error) {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC)
	if err == syscall.EMFILE {
		return nil, refusal("too-many-watches", root)
	} else if err != nil {
		return nil, err
	}
	w := &watcher{queue: sys.NewFile(fd), root: root, isRecursive: isRecursive, tell: tell, folders: map[int32]string{}}
	if err := w.add("", false); err != nil {
		w.queue.Close()
		return nil, err
	}
	return w, nil
}

// add watches a folder. What a new one already holds was made unseen, so it is told now, and may be told twice.
func (w *watcher) add(folder string, isNew bool) error {
	mask := uint32(watchedEvents)
	if folder != "" {
		mask |= syscall.IN_DONT_FOLLOW
	}
	id, err := syscall.InotifyAddWatch(w.queue.Fd, w.root+folder, mask)
	if err == nil {
		w.folders[int32(id)] = folder
	}
	switch {
	case err == syscall.ENOSPC || len(w.folders) > mostWatchedFolders:
		return refusal("too-many-folders", w.root)
	case folder != "" && (err == syscall.ENOENT || err == syscall.ENOTDIR || err == syscall.EACCES):
		return nil
	case err != nil || !w.isRecursive:
		return err
	}
	found, _ := os.ReadDir(w.root + folder)
	for _, each := range found {
		if strings.HasPrefix(each.Name(), draftPrefix) {
			continue
		}
		path := folder + "/" + each.Name()
		if isNew {
			w.tell(change{"created", path[1:], each.IsDir()})
		}
		if each.IsDir() {
			if err := w.add(path, isNew); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) forget(folder string) {
	for id, path := range w.folders {
		if strings.HasPrefix(path+"/", folder+"/") {
			_, _ = syscall.InotifyRmWatch(w.queue.Fd, uint32(id))
			delete(w.folders, id)
		}
	}
}

func (w *watcher) take(events []byte) (err error) {
	for err == nil && len(events) >= syscall.SizeofInotifyEvent {
		field := func(index int) uint32 { return binary.NativeEndian.Uint32(events[4*index:]) }
		end := syscall.SizeofInotifyEvent + field(3)
		err = w.handle(int32(field(0)), field(1), field(2), strings.TrimRight(string(events[syscall.SizeofInotifyEvent:end]), "\x00"))
		events = events[end:]
	}
	return err
}

func (w *watcher) handle(id int32, mask, cookie uint32, name string) error {
	has := func(bits uint32) bool { return mask&bits != 0 }
	folder, isKnown := w.folders[id]
	path, isFolder := folder+"/"+name, has(syscall.IN_ISDIR)
	tell := func(kind string) { w.tell(change{kind, path[1:], isFolder}) }
	switch {
	case has(syscall.IN_Q_OVERFLOW):
		// Folders may have been made unseen.
		defer w.tell(change{Type: "overflow"})
		return w.add("", false)
	case !isKnown:
	case folder == "" && has(syscall.IN_MOVE_SELF|syscall.IN_IGNORED):
		return syscall.ENOENT
	case has(syscall.IN_IGNORED):
		delete(w.folders, id)
	case name == "":
		// The folder above tells of it.
	case strings.HasPrefix(name, draftPrefix):
		if has(syscall.IN_MOVED_FROM) {
			w.placed = cookie
		}
	case has(syscall.IN_CREATE | syscall.IN_MOVED_TO):
		tell("created")
		if isFolder && w.isRecursive {
			return w.add(path, true)
		}
		if !isFolder && cookie != 0 && cookie == w.placed {
			tell("written")
		}
	case has(syscall.IN_MOVED_FROM):
		if tell("renamed"); isFolder {
			w.forget(path)
		}
	case has(syscall.IN_DELETE):
		tell("removed")
	case has(syscall.IN_MODIFY):
		tell("written")
	case has(syscall.IN_ATTRIB):
		tell("chmod")
	}
	return nil
}
