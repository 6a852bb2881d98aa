package snapshots

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"sandkeeper/agent/replica"
)

const (
	// No path holds two slashes in a row, so they end one whatever else is in it.
	recordEnd = "//\n"
	// In place of an inode, where a file may change and its times not show it.
	unsettled = "0"
	// Beside the parts' listings: what the sandbox has deleted of the image.
	removedName = "/removed"
)

// texts are too long for a request or a result, and need not be UTF-8. They travel as names and values, each ended by NUL.
type texts map[string]string

func readTexts(from io.Reader) (texts, error) {
	bytes, err := io.ReadAll(from)
	read := texts{}
	for fields := strings.Split(string(bytes), "\x00"); len(fields) > 2; fields = fields[2:] {
		read[fields[0]] = fields[1]
	}
	return read, err
}

func (all texts) send(to io.Writer) error {
	for name, text := range all {
		if _, err := io.WriteString(to, name+"\x00"+text+"\x00"); err != nil {
			return err
		}
	}
	return nil
}

func records(text string) []string {
	all := strings.Split(text, recordEnd)
	return all[:len(all)-1]
}

// The kernel sets the time of change at every write, and no user can set it back.
func recordOf(entry *replica.Entry, inode string) string {
	changed := time.Unix(entry.Ctim.Unix()).UTC().Format("2006-01-02 15:04:05.000000000 -0700")
	return fmt.Sprintf("%s %d %d %x %d %d %d %d %s %s", inode, entry.Nlink, entry.Blocks, entry.Mode, entry.Uid, entry.Gid, entry.Size, entry.Mtim.Sec, changed, entry.Path)
}

func inodeOf(entry *replica.Entry) string { return strconv.FormatUint(entry.Ino, 10) }

// listingOf is a part's index: the live files that are known to equal the snapshot's.
func listingOf(entries []*replica.Entry, mapped map[string]bool) string {
	var text strings.Builder
	for _, entry := range entries {
		inode := inodeOf(entry)
		// A clock that counts whole seconds may give a later write the same time.
		if mapped[inode] || entry.Ctim.Nsec == 0 && entry.Ctim.Sec > time.Now().Unix()-60 {
			inode = unsettled
		}
		text.WriteString(recordOf(entry, inode) + recordEnd)
	}
	return text.String()
}

// identity is a record without its counts of links and blocks. The second changes as a file reaches the disk.
func identity(record string) string {
	if fields := strings.SplitN(record, " ", 4); len(fields) == 4 {
		return fields[0] + " " + fields[3]
	}
	return ""
}

// unchangedSince tells the entries that are still as the listing has them.
func unchangedSince(listing string) func(*replica.Entry) bool {
	known := map[string]bool{}
	for _, record := range records(listing) {
		known[identity(record)] = true
	}
	return func(entry *replica.Entry) bool { return known[identity(recordOf(entry, inodeOf(entry)))] }
}
