// Package accounts knows the sandbox's users, and becomes one.
package accounts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sandkeeper/agent/sys"
)

const maxTableBytes = 16 << 20

// Account is a user, as /etc/passwd and /etc/group have it.
type Account struct {
	Name, Home string
	UID, GID   int
	Groups     []int
}

func rows(table string, leastFields int) (all [][]string) {
	for line := range strings.Lines(sys.Text(table, maxTableBytes)) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(fields) >= leastFields {
			all = append(all, fields)
		}
	}
	return all
}

// Names gives the first name of each id in /etc/passwd or /etc/group.
func Names(table string) map[string]string {
	names := map[string]string{}
	for _, fields := range slices.Backward(rows(table, 3)) {
		names[fields[2]] = fields[0][:min(len(fields[0]), 256)]
	}
	return names
}

// Lookup knows root in any image.
func Lookup(name string) (Account, error) {
	return find(name, rows("/etc/passwd", 6), rows("/etc/group", 4))
}

func find(name string, users, groups [][]string) (Account, error) {
	for _, fields := range append(users, []string{"root", "x", "0", "0", "", "/root"}) {
		uid, badUID := strconv.ParseUint(fields[2], 10, 31)
		gid, badGID := strconv.ParseUint(fields[3], 10, 31)
		if fields[0] != name || badUID != nil || badGID != nil {
			continue
		}
		found := Account{Name: name, Home: cmp.Or(fields[5], "/"), UID: int(uid), GID: int(gid), Groups: []int{int(gid)}}
		for _, group := range groups {
			if id, err := strconv.ParseUint(group[2], 10, 31); err == nil && slices.Contains(strings.Split(group[3], ","), name) {
				found.Groups = append(found.Groups, int(id))
			}
		}
		return found, nil
	}
	return Account{}, fmt.Errorf("the sandbox has no user %q", name)
}

// Variables are those that tell a program who runs it.
func (account Account) Variables() map[string]string {
	return map[string]string{"HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name}
}
