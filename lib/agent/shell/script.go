package shell

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	"sandkeeper/agent/places"
)

//go:embed runner.sh
var runner string

// Entry is what each shell is started with. It is one line, so that errors count lines from the command's first.
// The redirections are made before the command runs: whatever it does to its descriptors, our own traces stay hidden.
const Entry = `command . /proc/self/fd/5; { eval "$_sk_command" 2>&3 3>&-; _sk_finish $?; } 3>&2 2>/dev/null; exit "$_sk_status"`

// Request is a command, a job or a live process, as the host asks for it.
type Request struct {
	Command string `json:"command"`
	// Start is the sandbox's first directory.
	Start string `json:"start"`
	// Shell names the state to start from; "" is the login state.
	Shell string `json:"shell"`
	// Saves: what the command changes in that state is kept.
	Saves bool `json:"saves"`
	// Cwd and Env are for this command alone.
	Cwd string            `json:"cwd"`
	Env map[string]string `json:"env"`
	// Forwarded has the host's values. Saved state may refer to them, and never holds them.
	Forwarded    map[string]string `json:"forwarded"`
	HasInput     bool              `json:"hasInput"`
	MergesOutput bool              `json:"mergesOutput"`
}

// Quote makes one word of any text.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

type script struct{ strings.Builder }

func (code *script) set(name, value string) { code.WriteString(name + "=" + Quote(value) + "\n") }

func (code *script) setIf(holds bool, name, value string) {
	if !holds {
		value = ""
	}
	code.set(name, value)
}

func (request Request) saves() bool {
	return request.Saves && request.Shell != "" && places.Guest == ""
}

// privateNames are those of the variables that are this call's alone.
func (request Request) privateNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(request.Env)), maps.Keys(request.Forwarded))
	slices.Sort(names)
	return slices.Compact(names)
}

// loading is all that a shell needs to know to load its state, and so all that one which was started ahead must share.
func (request Request) loading() string {
	var code script
	kept := places.Kept()
	// Saved state is shell code that the sandbox's own user wrote, so another user takes only the directory from it.
	code.setIf(places.Guest == "", "_sk_kept", kept)
	code.setIf(request.Shell != "" && places.Guest == "", "_sk_state", kept+"/"+folderOf(request.Shell))
	// Only where it may be called: scripts would see a function where they expect a program.
	code.setIf(strings.Contains(request.Command, "editor"), "_sk_editor", editorPath())
	code.setIf(hasTrust(), "_sk_trust", trustFolder())
	for _, name := range slices.Sorted(maps.Keys(request.Forwarded)) {
		code.set("_sk_forwarded_"+name, request.Forwarded[name])
	}
	return code.String()
}

// running is one block, so that none of it is obeyed unless all of it came.
func (request Request) running(directory, reportPath string) string {
	var code script
	code.WriteString("{\n")
	code.set("_sk_command", request.Command)
	code.set("_sk_directory", directory)
	code.set("_sk_report", reportPath)
	code.setIf(request.HasInput, "_sk_has_input", "1")
	code.setIf(request.MergesOutput, "_sk_merges", "1")
	if request.Cwd == "~" || strings.HasPrefix(request.Cwd, "~/") {
		code.WriteString(`_sk_cwd="$HOME"` + Quote(request.Cwd[1:]) + "\n")
	} else {
		code.setIf(request.Cwd != "", "_sk_cwd", places.Resolve(request.Cwd, "."))
	}
	names := request.privateNames()
	var exports strings.Builder
	for _, name := range names {
		value, isOwn := request.Env[name]
		if !isOwn {
			value = request.Forwarded[name]
		}
		exports.WriteString("export " + name + "=" + Quote(value) + "\n")
	}
	code.set("_sk_private", strings.Join(names, " "))
	code.set("_sk_exports", exports.String())
	code.WriteString("}\n")
	return code.String()
}
