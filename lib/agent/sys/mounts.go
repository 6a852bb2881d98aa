package sys

import (
	"os"
	"strconv"
	"strings"
)

// MountPoints leaves out the root.
func MountPoints() (map[string]bool, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	found := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 && fields[4] != "/" {
			found[unescape(fields[4])] = true
		}
	}
	return found, err
}

// The kernel writes a space, tab, line break or backslash as a backslash and three octal digits.
func unescape(text string) string {
	pieces := strings.Split(text, `\`)
	for index := 1; index < len(pieces); index++ {
		digits := pieces[index][:min(3, len(pieces[index]))]
		code, _ := strconv.ParseUint(digits, 8, 8)
		pieces[index] = string([]byte{byte(code)}) + pieces[index][len(digits):]
	}
	return strings.Join(pieces, "")
}
