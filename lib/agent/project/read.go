package project

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"strings"
	"syscall"

	"sandkeeper/agent/files"
	"sandkeeper/agent/wire"
)

// Read answers each entry of its input with that file of the workspace or of the baseline.
var Read = files.Serve(func(t files.Task, work, folder string) error {
	base, host := &baseline{}, bufio.NewWriterSize(t, bufferBytes)
	defer func() { base.originals.Close() }()
	err := eachEntry(bufio.NewReader(t.Question()), func(e entry) error {
		if e.note == inBase && base.originals == nil {
			opened, err := openBaseline(folder, os.O_RDONLY)
			if err != nil {
				return err
			}
			base = opened
		}
		if file := base.byPath[e.path]; e.note == inBase && file != nil {
			return send(host, entry{mode: file.mode, size: file.size}, base.contents(file))
		}
		if e.note == inBase || !isFolder(work, parentOf(e.path)) {
			return entry{}.writeTo(host)
		}
		found, contents, err := openWork(work + e.path)
		if isGone(err) {
			return entry{}.writeTo(host)
		} else if err != nil {
			return err
		}
		defer contents.Close()
		return send(host, found, contents)
	})
	return cmp.Or(err, host.Flush())
})

// List names each file of the baseline, with its SHA-256.
var List = files.Serve(func(t files.Task, _, folder string) error {
	base, err := openBaseline(folder, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer base.originals.Close()
	host, buffer := bufio.NewWriterSize(t, bufferBytes), make([]byte, bufferBytes)
	for path, file := range base.byPath {
		hash := sha256.New()
		if _, err := io.CopyBuffer(hash, base.contents(file), buffer); err != nil {
			return err
		}
		if err := (entry{mode: file.mode, path: path, note: hex.EncodeToString(hash.Sum(nil))}).writeTo(host); err != nil {
			return err
		}
	}
	return host.Flush()
})

func send(host io.Writer, e entry, contents io.Reader) error {
	if err := e.writeTo(host); err != nil {
		return err
	}
	_, err := io.CopyN(host, contents, e.size)
	if err == io.EOF {
		return &wire.Failure{Code: "changed", Message: "a file shrank"}
	}
	return err
}

// isFolder follows no link.
func isFolder(work, path string) bool {
	var stat syscall.Stat_t
	return path == "" || isFolder(work, parentOf(path)) && syscall.Lstat(work+path, &stat) == nil && modeOf(&stat) == folderMode
}

// openWork gives a file's contents, a link's target, and nothing of any other kind.
func openWork(path string) (entry, io.ReadCloser, error) {
	var stat syscall.Stat_t
	if err := syscall.Lstat(path, &stat); err != nil {
		return entry{}, nil, err
	}
	switch mode := modeOf(&stat); mode {
	case linkMode:
		target, err := os.Readlink(path)
		return entry{mode: mode, size: int64(len(target))}, io.NopCloser(strings.NewReader(target)), err
	case plainMode, programMode:
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		return entry{mode: mode, size: stat.Size}, file, err
	default:
		return entry{mode: mode}, io.NopCloser(strings.NewReader("")), nil
	}
}
