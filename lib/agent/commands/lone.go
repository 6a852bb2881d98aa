package commands

import (
	"regexp"
	"strings"
	"sync"

	"sandkeeper/agent/shell"
)

// Longer ones are left to the shell.
const maxLoneProgramBytes = 64 << 10

var (
	programName        = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^('[^']+'|[\w./][\w./+-]*)(?:[ \t]|$)`) })
	quotedOrRedirected = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`'[^']*'|"[^"\\` + "`" + `]*"|\\[^\n]|[<>]&`) })
)

// replacingShell: as with `sh -c`, a command that is only a program and its arguments takes its shell's place, so that
// signals are the program's to handle.
func replacingShell(command string) string {
	text := strings.TrimLeft(command, " \t\n")
	if len(text) > maxLoneProgramBytes || strings.Contains(text, "$(") || strings.Contains(text, "${") || strings.Contains(text, "$'") {
		return command
	}
	name := programName().FindStringSubmatch(text)
	if name == nil || strings.ContainsAny(quotedOrRedirected().ReplaceAllString(text, ""), ";&|()`#'\"\\\n") {
		return command
	}
	return `case $(LC_ALL=C command -V ` + name[1] + ` 2>&1) in ` +
		`*builtin* | *function* | *alias* | *keyword* | *reserved* | *'not found'*) eval ` + shell.Quote(text) + ` ;; ` +
		`*) eval ` + shell.Quote("exec "+text) + ` ;; esac`
}
