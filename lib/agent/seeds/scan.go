// Package seeds puts an image's files into the folders of ours that hide them. docs/images.md describes that.
package seeds

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"sandkeeper/agent/replica"
)

// Small is a file, link or folder that travels whole, as JSON.
type Small struct {
	Path string `json:"path"`
	// Mode has the type too.
	Mode     uint32 `json:"mode"`
	Uid      uint32 `json:"uid"`
	Gid      uint32 `json:"gid"`
	Modified int64  `json:"modified"`
	// Content is a link's target.
	Content []byte `json:"content,omitempty"`
}

// ScanRequest has the limits for each folder's entries.
type ScanRequest struct {
	Folders     []string
	MostEntries int
	MostBytes   int64
}

type account struct {
	Name string `json:"name"`
	Uid  uint64 `json:"uid"`
	Gid  uint64 `json:"gid"`
	Home string `json:"home"`
}

type folder struct {
	Path string `json:"path"`
	// RealPath has no link in it. It is where an engine would put a mount.
	RealPath string `json:"realPath"`
	Mode     uint32 `json:"mode"`
	Uid      uint32 `json:"uid"`
	// Entries is nil if they are too many or too odd to travel.
	Entries []Small `json:"entries"`
	Bytes   int64   `json:"bytes"`
}

// Scan gives the image's accounts, and what it has in each of the folders that exist.
func Scan(request ScanRequest) any {
	var folders []folder
	for _, path := range request.Folders {
		if found, exists := scanFolder(path, request); exists {
			found.RealPath, _ = filepath.EvalSymlinks(path)
			folders = append(folders, found)
		}
	}
	table, _ := os.ReadFile("/etc/passwd")
	return map[string]any{"accounts": accountsIn(string(table)), "folders": folders}
}

func accountsIn(table string) (accounts []account) {
	for line := range strings.SplitSeq(table, "\n") {
		fields := append(strings.Split(line, ":"), "", "", "", "", "")
		uid, badUid := strconv.ParseUint(fields[2], 10, 32)
		gid, badGid := strconv.ParseUint(fields[3], 10, 32)
		if fields[0] != "" && badUid == nil && badGid == nil {
			accounts = append(accounts, account{fields[0], uid, gid, fields[5]})
		}
	}
	return accounts
}

func scanFolder(root string, limits ScanRequest) (found folder, exists bool) {
	bytesLeft := limits.MostBytes
	tooOdd := func(error) error {
		found.Entries = nil
		return nil
	}
	_ = replica.Walk(root, tooOdd, func(entry *replica.Entry) bool {
		if entry.Path == replica.Top {
			found, exists = folder{Path: root, Mode: entry.Mode & 0o7777, Uid: entry.Uid, Entries: []Small{}}, true
			return true
		}
		// These are the engine's.
		if path := root + entry.Path[1:]; path == "/run/.containerenv" || path == "/run/secrets" {
			return false
		}
		found.Bytes += entry.Bytes()
		if found.Entries != nil {
			small, ok := readSmall(root, entry, bytesLeft)
			found.Entries, bytesLeft = append(found.Entries, small), bytesLeft-int64(len(small.Content))
			if !ok || len(found.Entries) > limits.MostEntries {
				found.Entries = nil
			}
		}
		return true
	})
	return found, exists
}

func readSmall(root string, entry *replica.Entry, mostBytes int64) (small Small, ok bool) {
	small = Small{Path: entry.Path[2:], Mode: entry.Mode, Uid: entry.Uid, Gid: entry.Gid, Modified: entry.Mtim.Sec}
	switch path := root + "/" + entry.Path; {
	case entry.Is(syscall.S_IFLNK):
		target, err := os.Readlink(path)
		small.Content, ok = []byte(target), err == nil
	case entry.Is(syscall.S_IFREG) && entry.Nlink == 1 && entry.Size <= mostBytes:
		content, err := os.ReadFile(path)
		small.Content, ok = content, err == nil
	default:
		ok = entry.IsFolder()
	}
	return small, ok && utf8.ValidString(entry.Path)
}
