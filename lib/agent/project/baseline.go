package project

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"time"
)

var errDamaged = errors.New("the index of the baseline is damaged")

// original is a file as the host last knew it.
type original struct {
	mode         uint32
	size, offset int64
	// The ctime at which the workspace's file was last seen to be the same; 0 if it has to be read.
	sameAt int64
	isSeen bool
}

// baseline is two plain files, so that whatever copies a sandbox's data copies it too: the originals, one after the other,
// and their index. Bytes are only ever added to the first, and the second is replaced in one step.
type baseline struct {
	folder    string
	originals *os.File
	byPath    map[string]*original
}

func openBaseline(folder string, flags int) (*baseline, error) {
	originals, err := os.OpenFile(folder+"/originals", flags, 0o666)
	if err != nil {
		return nil, err
	}
	base := &baseline{folder: folder, originals: originals}
	if err = base.load(); os.IsNotExist(err) && flags&os.O_CREATE != 0 {
		base.byPath, err = map[string]*original{}, nil
	}
	if err != nil {
		originals.Close()
		return nil, err
	}
	return base, nil
}

// load makes no allocation for each file, since every diff waits for it.
func (base *baseline) load() error {
	index, err := os.ReadFile(base.folder + "/index")
	if err != nil {
		return err
	}
	const usualEntryBytes = 56
	text, files := string(index), make([]original, 0, len(index)/usualEntryBytes)
	base.byPath = make(map[string]*original, cap(files))
	for start := 0; start < len(index); {
		if len(index)-start < headingBytes {
			return errDamaged
		}
		e, pathBytes, noteBytes := parseHeading(index[start:])
		pathStart := start + headingBytes
		if start = pathStart + pathBytes + noteBytes; start > len(index) || noteBytes != 8 || index[pathStart] != '/' || pathBytes == 0 {
			return errDamaged
		}
		files = append(files, original{mode: e.mode, size: e.size, offset: int64(binary.BigEndian.Uint64(index[start-8:])), sameAt: e.time})
		base.byPath[text[pathStart:pathStart+pathBytes]] = &files[len(files)-1]
	}
	return nil
}

// isSettled: a write from now on would give the file another ctime, however coarse the file system's clock is.
func isSettled(ctime int64, now time.Time) bool {
	tick := 20 * time.Millisecond
	if ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return ctime < now.Add(-tick).UnixNano()
}

func (base *baseline) save() error {
	var bytes []byte
	for path, file := range base.byPath {
		offset := binary.BigEndian.AppendUint64(nil, uint64(file.offset))
		bytes = entry{file.mode, file.sameAt, file.size, path, string(offset)}.appendTo(bytes)
	}
	draft := base.folder + "/index.draft"
	if err := os.WriteFile(draft, bytes, 0o666); err != nil {
		return cmp.Or(err, os.Remove(draft))
	}
	return os.Rename(draft, base.folder+"/index")
}

func (base *baseline) contents(file *original) io.Reader {
	return io.NewSectionReader(base.originals, file.offset, file.size)
}

func parentOf(path string) string { return path[:strings.LastIndexByte(path, '/')] }

// folders has each folder that holds an original, at any depth.
func (base *baseline) folders() map[string]bool {
	folders := map[string]bool{"": true}
	for path := range base.byPath {
		for folder := parentOf(path); !folders[folder]; folder = parentOf(folder) {
			folders[folder] = true
		}
	}
	return folders
}
