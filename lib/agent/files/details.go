package files

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"sandkeeper/agent/accounts"
)

// detailer gives a file's owner, its group, and for a link its target and the mode of what that leads to, with NULs
// between them. It gives nothing unless the request asks.
func (t *task) detailer() func(path string, info os.FileInfo) string {
	if !t.Details {
		return func(string, os.FileInfo) string { return "" }
	}
	users, groups := accounts.Names("/etc/passwd"), accounts.Names("/etc/group")
	nameIn := func(names map[string]string, id uint32) string {
		number := strconv.FormatUint(uint64(id), 10)
		return cmp.Or(names[number], number)
	}
	return func(path string, info os.FileInfo) string {
		parts := []string{nameIn(users, factsOf(info).Uid), nameIn(groups, factsOf(info).Gid)}
		if isLink(info) {
			target, _ := os.Readlink(path)
			parts = append(parts, target)
			if end, err := os.Stat(path); err == nil {
				parts = append(parts, strconv.FormatUint(uint64(factsOf(end).Mode), 10))
			}
		}
		return strings.Join(parts, "\x00")
	}
}
