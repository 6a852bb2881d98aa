package project

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"sandkeeper/agent/files"
)

type scanner struct {
	task       files.Task
	work       string
	host       *bufio.Writer
	base       *baseline
	folders    map[string]bool
	hasLearned bool
	buffers    [2][]byte
	name       []byte
}

// Scan names what differs from the baseline. It does not enter a new folder, which may well be one that git ignores.
var Scan = files.Serve(func(t files.Task, work, folder string) error {
	base, err := openBaseline(folder, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer base.originals.Close()
	s := scanner{task: t, work: work, host: bufio.NewWriter(t), base: base, folders: base.folders()}
	s.buffers = [2][]byte{make([]byte, 1<<16), make([]byte, 1<<16)}
	if err := s.enter(""); err != nil {
		return err
	}
	for path, file := range base.byPath {
		if !file.isSeen {
			_ = entry{path: path, note: inBase}.writeTo(s.host)
		}
	}
	if s.hasLearned {
		// It only saves the next scan some reading, and the disk may be full.
		_ = base.save()
	}
	return s.host.Flush()
})

// Enter names what is in the new folders of its input.
var Enter = files.Serve(func(t files.Task, work, _ string) error {
	s := scanner{task: t, work: work, host: bufio.NewWriter(t), base: &baseline{}}
	return cmp.Or(eachEntry(bufio.NewReader(t.Question()), func(e entry) error { return s.enter(e.path) }), s.host.Flush())
})

func isGone(err error) bool { return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) }

func (s *scanner) enter(path string) error {
	folder, err := os.OpenFile(s.work+path+"/", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if path != "" && isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	fd := folder.Fd()
	for index := 0; err == nil && index < len(names); index++ {
		if names[index] != ".git" {
			err = s.look(fd, names[index], path+"/"+names[index])
		}
	}
	return cmp.Or(err, s.task.Err())
}

// lstatIn spares the kernel the walk down to the folder.
func (s *scanner) lstatIn(folder uintptr, name string, stat *syscall.Stat_t) error {
	const noFollow = 0x100
	s.name = append(append(s.name[:0], name...), 0)
	if _, _, errno := syscall.Syscall6(fstatat, folder, uintptr(unsafe.Pointer(&s.name[0])), uintptr(unsafe.Pointer(stat)), noFollow, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (s *scanner) look(folder uintptr, name, path string) error {
	var stat syscall.Stat_t
	if err := s.lstatIn(folder, name, &stat); isGone(err) {
		return nil
	} else if err != nil {
		return &os.PathError{Op: "look at", Path: path, Err: err}
	}
	mode, file := modeOf(&stat), s.base.byPath[path]
	switch {
	case mode == 0:
		return nil
	case mode == folderMode && s.folders[path]:
		return s.enter(path)
	case mode == folderMode || file == nil:
		return entry{mode: mode, size: stat.Size, path: path, note: inWork}.writeTo(s.host)
	}
	file.isSeen = true
	if mode == file.mode && stat.Size == file.size && s.isSame(path, file, stat.Ctim.Nano()) {
		return nil
	}
	return entry{mode: mode, size: stat.Size, path: path, note: inBoth}.writeTo(s.host)
}

// A file that can't be read counts as changed, so that the host hears why when it asks for it.
func (s *scanner) isSame(path string, file *original, ctime int64) bool {
	if ctime == file.sameAt && ctime != 0 {
		return true
	}
	began := time.Now()
	_, now, err := openWork(s.work + path)
	if err != nil {
		return false
	}
	defer now.Close()
	then := s.base.contents(file)
	for left := file.size; left > 0; {
		count := min(left, int64(len(s.buffers[0])))
		one, other := s.buffers[0][:count], s.buffers[1][:count]
		if _, err := io.ReadFull(now, one); err != nil {
			return false
		}
		if _, err := io.ReadFull(then, other); err != nil || !bytes.Equal(one, other) {
			return false
		}
		left -= count
	}
	if isSettled(ctime, began) {
		file.sameAt, s.hasLearned = ctime, true
	}
	return true
}
