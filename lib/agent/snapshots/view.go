// Package snapshots takes a sandbox's files and puts them back, in a helper. docs/formats.md describes what is stored.
package snapshots

import (
	"os"
	"strconv"
	"strings"

	"sandkeeper/agent/replica"
)

const ownFolder = "./var/lib/sandkeeper"

// Part is one tree of a snapshot.
type Part struct{ Name, Kind, Target string }

type paths map[string]bool

// cover says whether the path is one of these, or lies in one.
func (set paths) cover(path string) bool {
	for ; path != replica.Top && len(set) > 0; path = replica.Parent(path) {
		if set[path] {
			return true
		}
	}
	return false
}

func (set paths) ancestors() paths {
	found := paths{replica.Top: true}
	for path := range set {
		for path = replica.Parent(path); !found[path]; path = replica.Parent(path) {
			found[path] = true
		}
	}
	return found
}

func byPath(entries []*replica.Entry) map[string]*replica.Entry {
	found := make(map[string]*replica.Entry, len(entries))
	for _, entry := range entries {
		found[entry.Path] = entry
	}
	return found
}

func listAll(root string) ([]*replica.Entry, error) {
	return replica.List(root, replica.Strict, func(*replica.Entry) bool { return true })
}

// view is one part as it is now.
type view struct {
	root    string
	entries []*replica.Entry
	// skipped is what is left out, with all that is in it.
	skipped paths
}

// viewOf leaves out other mounts and devices. `process` is the folder in /proc of one that sees the part.
func viewOf(process string, part Part) (view, error) {
	prefix := strings.TrimSuffix(part.Target, "/") + "/"
	seen := view{root: process + "/root" + prefix, skipped: paths{}}
	table, err := os.ReadFile(process + "/mountinfo")
	if err != nil {
		return seen, err
	}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			if inside, ok := strings.CutPrefix(unescape(fields[4]), prefix); ok && inside != "" {
				seen.skipped["./"+inside] = true
			}
		}
	}
	if part.Kind == "root" {
		// What speaks of processes, and what is the engine's.
		seen.skipped[ownFolder+"/jobs"], seen.skipped["./run"], seen.skipped["./.dockerenv"] = true, true, true
	}
	shellState := paths{"./shells": true, "./login": true}
	seen.entries, err = replica.List(seen.root, replica.Strict, func(entry *replica.Entry) bool {
		if entry.IsDevice() || part.Kind == "root" && isSentAgent(entry.Path) {
			seen.skipped[entry.Path] = true
		}
		return !seen.skipped[entry.Path] && (part.Kind != "shells" || entry.Path == replica.Top || shellState.cover(entry.Path))
	})
	return seen, err
}

// A container of 0.2.0 or before has the agent on its own disk.
func isSentAgent(path string) bool {
	return strings.HasPrefix(path, ownFolder+"/sandkeeper.") || strings.HasPrefix(path, ownFolder+"/arriving.")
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
