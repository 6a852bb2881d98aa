package shell

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const (
	loginFolder   = "login"
	directoryFile = "cwd"
	maxNamed      = 20
)

// A folder's time is too coarse to show each of our own changes.
var stores atomic.Int64

func folderOf(shell string) string { return "shells/" + shell }

func stateVersion(shell string) string {
	kept := places.Kept()
	login, _ := sys.Stat(kept + "/" + loginFolder)
	state, _ := sys.Stat(kept + "/" + folderOf(shell))
	return fmt.Sprint(stores.Load(), login.Ino, login.Mtim, state.Ino, state.Mtim)
}

// store writes a file for each variable, alias or function, so that parallel commands don't undo each other.
func store(folder string, files map[string]string) error {
	if len(files) == 0 {
		return nil
	}
	defer stores.Add(1)
	folder = places.Kept() + "/" + folder
	// 0.2.0 kept a copy of the folder in one file, which would now be out of date.
	sys.Remove(folder + ".all")
	for name, code := range files {
		if err := sys.Put(folder+"/"+name, code+"\n"); err != nil {
			return err
		}
	}
	return nil
}

func canEnter(directory string) bool {
	return sys.IsKind(directory, syscall.S_IFDIR) && sys.May(sys.Enter, directory)
}

// Directory is where a shell's next command starts, and where the relative paths of file calls do. If the shell's own
// is gone, it has fallen back to the sandbox's first, which is made if need be.
func Directory(shell, start string) (directory string, hasFallen bool) {
	start = places.Start(start)
	directory = start
	if shell != "" {
		saved := sys.Text(places.Kept()+"/"+folderOf(shell)+"/"+directoryFile, maxReportBytes)
		if word, isSaved := strings.CutPrefix(saved, "_sk_directory="); isSaved {
			directory, _ = readWord(word)
		}
	}
	switch {
	case canEnter(directory):
		return directory, false
	case sys.MakeFolder(start) == nil && canEnter(start):
		return start, true
	}
	return "/", true
}

// Saving says what was not kept of a command's changes.
type Saving struct {
	// Dropped has the first names of what was too large, or held a forwarded value.
	Dropped []string `json:"dropped,omitempty"`
	// NotSaved says why none of it was kept.
	NotSaved string `json:"notSaved,omitempty"`
}

// Save stores what a command that has ended in this directory has changed.
func (shell *Shell) Save(request Request, directory string) (saving Saving) {
	if !request.saves() {
		return saving
	}
	made := newChange(request.Forwarded)
	// A fall is saved as a move, or the shell would jump back if the deleted directory were made again.
	if request.Cwd == "" && (directory != shell.beganIn || shell.hasFallen) {
		made.files[directoryFile] = "_sk_directory=" + Quote(directory)
	}
	before := shell.before
	if after := readDump(shell.dumps, before.end); before.isTooLong || after.isTooLong {
		saving.NotSaved = fmt.Sprintf("its variables are over %d MiB", maxDumpBytes>>20)
	} else if before.end > 0 && after.end > 0 {
		private := request.privateNames()
		made.addVariables(before.variables, after.variables, func(name string) bool {
			_, isPrivate := slices.BinarySearch(private, name)
			return isPrivate || name == "OLDPWD" && request.Cwd != ""
		})
		made.addAliases(before.aliases, after.aliases)
		if before.functions != after.functions {
			made.addFunctions(parseFunctions(before.functions), parseFunctions(after.functions))
		}
	}
	if err := store(folderOf(request.Shell), made.files); err != nil {
		saving.NotSaved = "the sandbox could not store it"
	}
	for _, name := range made.dropped[:min(len(made.dropped), maxNamed)] {
		saving.Dropped = append(saving.Dropped, name[:min(len(name), 200)])
	}
	return saving
}
