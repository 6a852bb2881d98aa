package shell

import (
	_ "embed"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

//go:embed editor.sh
var editor string

func editorPath() string { return places.Run + "/editor" }

// A command may have deleted it.
func placeEditor() {
	if !sys.Exists(editorPath()) {
		_ = sys.Put(editorPath(), editor)
	}
}

// Program is bash if the sandbox has it just now, and otherwise /bin/sh.
func Program() string {
	for folder := range strings.SplitSeq(os.Getenv("PATH")+":/usr/bin:/bin", ":") {
		if bash := folder + "/bash"; strings.HasPrefix(folder, "/") && sys.May(sys.Enter, bash) && sys.IsKind(bash, syscall.S_IFREG) {
			return bash
		}
	}
	return "/bin/sh"
}

type variables map[string]string

func (all variables) setDefault(name, value string) {
	if _, isSet := all[name]; !isSet {
		all[name] = value
	}
}

// containerVariables are the container's, with what an engine can't set.
var containerVariables = sync.OnceValue(func() variables {
	all := variables{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	// Values that could not pass through the engine's client under their own names.
	for name := range strings.FieldsSeq(all["_SANDKEEPER_ALIASES"]) {
		all[name] = all["_SANDKEEPER_ALIAS_"+name]
		delete(all, "_SANDKEEPER_ALIAS_"+name)
	}
	// The engine chooses the hostname, so the host could not exempt it from the proxy. A chosen one, such as `dev`, would
	// exempt every name under it.
	if name, _ := os.Hostname(); all["_SANDKEEPER_EGRESS"] != "" && len(name) == 12 && strings.Trim(name, "0123456789abcdef") == "" {
		all["NO_PROXY"] += "," + name
		all["no_proxy"] += "," + name
	}
	for _, name := range []string{"_SANDKEEPER_KEEPER", "_SANDKEEPER_NO_NEW_PRIVILEGES", "_SANDKEEPER_LOCAL", "_SANDKEEPER_EGRESS", "_SANDKEEPER_PRIVATE", "_SANDKEEPER_MOUNTED", "_SANDKEEPER_GUEST", "_", "PWD", "OLDPWD"} {
		delete(all, name)
	}
	if all["HOME"] == "" || all["HOME"] == "/" {
		all["HOME"] = places.Home
	}
	// pip asks access(2), which ignores the capabilities of a mounted folder's owner, and would install off the PATH.
	if os.Geteuid() != 0 && sys.MayChangeUser() && places.HostMark == "" {
		all.setDefault("PIP_USER", "0")
	}
	if !slices.Contains(strings.Split(all["PATH"], ":"), places.StandIns) && sys.Exists(places.StandIn()) {
		all["PATH"] = places.StandIns + ":" + all["PATH"]
	}
	// For where /etc/gitconfig can't be written. This is what `git -c` sets, so GIT_CONFIG_COUNT stays the user's.
	if places.HostMark == "" {
		all["GIT_CONFIG_PARAMETERS"] = strings.TrimPrefix(all["GIT_CONFIG_PARAMETERS"]+" 'safe.directory=*'", " ")
	}
	if locale := findLocale(); locale != "" && all["LC_ALL"]+all["LC_CTYPE"] == "" {
		all.setDefault("LANG", locale)
	}
	return all
})

// A locale that is named and absent makes programs complain. musl needs no files for its one.
func findLocale() string {
	names := append(sys.Names("/usr/lib/locale"), archivedLocales(sys.Text("/usr/lib/locale/locale-archive", 256<<10))...)
	has := func(wanted string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, "-", ""), wanted) })
	}
	switch {
	case has("C.utf8") || slices.ContainsFunc(sys.Names("/lib"), func(name string) bool { return strings.HasPrefix(name, "ld-musl-") }):
		return "C.UTF-8"
	case has("en_US.utf8"):
		return "en_US.UTF-8"
	}
	return ""
}

// The sixth and seventh numbers of glibc's `struct locarhead` say where the names are.
func archivedLocales(archive string) []string {
	if len(archive) < 28 {
		return nil
	}
	header := []byte(archive[:28])
	offset, length := int(binary.LittleEndian.Uint32(header[20:])), int(binary.LittleEndian.Uint32(header[24:]))
	return strings.Split(archive[min(offset, len(archive)):min(offset+length, len(archive))], "\x00")
}

// Each default for work with nobody at the keyboard gives way to the image's or the user's value.
func (all variables) setUnattendedDefaults() {
	all.setDefault("EDITOR", "/bin/sh "+editorPath()+" none")
	all.setDefault("GIT_EDITOR", `/bin/sh "`+editorPath()+`" git`)
	all.setDefault("EXINIT", `au VimEnter * sil !/bin/sh "`+editorPath()+`" vim $PPID`)
	all.setDefault("PAGER", "cat")
	all.setDefault("GIT_TERMINAL_PROMPT", "0")
	all.setDefault("PIP_NO_INPUT", "1")
	all.setDefault("DEBIAN_FRONTEND", "noninteractive")
	// With no terminal ssh gives up on its questions by itself, unless there is a display to ask them on.
	if all["DISPLAY"] != "" {
		all.setDefault("SSH_ASKPASS", "false")
	}
}

func environment(program, mark string, hasTerminal bool) []string {
	all := maps.Clone(containerVariables())
	all["_SANDKEEPER_SHELL"] = program
	if !hasTerminal {
		all.setUnattendedDefaults()
	} else if all["TERM"] == "" || all["TERM"] == "dumb" {
		all["TERM"] = "xterm-256color"
	}
	pairs := []string{proc.CommandMark(mark)}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		pairs = append(pairs, name+"="+all[name])
	}
	return pairs
}
