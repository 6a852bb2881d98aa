// Package replica lists trees and copies them with their owners, modes, times, attributes, holes and hard links.
//
// Its calls block and take threads, so it is for helpers and the start of a container, and not for the server.
package replica

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Top is the path of a tree's own folder. The others are "./a", "./a/b".
const Top = "."

const mostEntries = 1_500_000

// Entry is one name in a tree.
type Entry struct {
	Path string
	syscall.Stat_t
}

// Is takes one of syscall's S_IF constants.
func (entry *Entry) Is(kind uint32) bool { return entry != nil && entry.Mode&syscall.S_IFMT == kind }

// IsFolder is false for nil.
func (entry *Entry) IsFolder() bool { return entry.Is(syscall.S_IFDIR) }

// IsDevice tells what is never copied.
func (entry *Entry) IsDevice() bool { return entry.Is(syscall.S_IFCHR) || entry.Is(syscall.S_IFBLK) }

func (entry *Entry) hasOtherNames() bool { return entry.Nlink > 1 && !entry.IsFolder() }

// Bytes is its share of what it takes on disk.
func (entry *Entry) Bytes() int64 {
	if entry.hasOtherNames() {
		return entry.Blocks * 512 / int64(entry.Nlink)
	}
	return entry.Blocks * 512
}

// Parent of Top is Top.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

// Names gives what a folder holds, in order.
func Names(folder string) ([]string, error) {
	open, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer open.Close()
	names, err := open.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Walk visits parents first, follows no link, and opens nothing but folders. It enters those that `visit` says yes to.
// It goes on past an error that `excuse` turns into nil.
func Walk(root string, excuse func(error) error, visit func(*Entry) bool) error {
	var walk func(path string) error
	walk = func(path string) error {
		entry := &Entry{Path: path}
		if err := syscall.Lstat(root+"/"+path, &entry.Stat_t); err != nil {
			return excuse(&fs.PathError{Op: "lstat", Path: root + "/" + path, Err: err})
		}
		if !visit(entry) || !entry.IsFolder() {
			return nil
		}
		names, err := Names(root + "/" + path)
		if err != nil {
			return excuse(err)
		}
		for _, name := range names {
			if err := walk(path + "/" + name); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(Top)
}

// List gives the entries that `keeps` says yes to, parents first. What it refuses is left out with all that is in it.
func List(root string, excuse func(error) error, keeps func(*Entry) bool) (entries []*Entry, err error) {
	err = Walk(root, excuse, func(entry *Entry) bool {
		if len(entries) > mostEntries || !keeps(entry) {
			return false
		}
		entries = append(entries, entry)
		return true
	})
	if len(entries) > mostEntries {
		return nil, errors.New("it has more than about a million files in one place")
	}
	return entries, err
}

// Strict excuses nothing.
func Strict(err error) error { return err }

// Lenient excuses what this user may not read or do. Anything else, such as a full disk, is a failure.
func Lenient(err error) error {
	var failed *fs.PathError
	// An owner that the user namespace lacks is an invalid one.
	if errors.Is(err, fs.ErrPermission) || errors.As(err, &failed) && failed.Op == "lchown" && failed.Err == syscall.EINVAL {
		return nil
	}
	return err
}
