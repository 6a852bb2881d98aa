package shell

import (
	"context"
	_ "embed"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

//go:embed profile-reader.sh
var profileReader string

const (
	interactiveTime = 10 * time.Second
	loginTime       = 5 * time.Second
	// It also marks the profile as read.
	profileFile = "z"
)

var readingProfile sync.Mutex

// HasUnreadProfile says whether there is anything for ReadProfile to do.
func HasUnreadProfile() bool {
	if sys.Exists(places.Kept() + "/" + loginFolder + "/" + profileFile) {
		return false
	}
	home := containerVariables()["HOME"]
	files := []string{"/etc/profile", "/etc/bash.bashrc", home + "/.bash_profile", home + "/.bash_login", home + "/.profile", home + "/.bashrc"}
	return containerVariables()["ENV"] != "" || slices.ContainsFunc(files, func(file string) bool { return sys.May(sys.Read, file) })
}

// ReadProfile reads the profile and rc files into the state that every shell starts from, once for each container.
func ReadProfile(ctx context.Context, start string) (timedOut bool, err error) {
	readingProfile.Lock()
	defer readingProfile.Unlock()
	if !HasUnreadProfile() {
		return false, nil
	}
	directory, _ := Directory("", start)
	// Only a shell that was started as interactive gets past the "not interactive, return" line of a .bashrc.
	first, err := readFiles(ctx, directory, []string{"-i", "+m"}, "", interactiveTime)
	var second reading
	// A .bashrc that exits or hangs takes with it the rest of the profile that called it, unless it returns early.
	if err == nil && !first.loggedIn {
		second, err = readFiles(ctx, directory, nil, first.code, loginTime)
	}
	if err == nil {
		err = store(loginFolder, map[string]string{profileFile: first.code + "\n" + second.code})
	}
	return first.timedOut || second.timedOut, err
}

type reading struct {
	// Shell code that makes the changes.
	code string
	// It got to the end of the login files.
	loggedIn bool
	timedOut bool
}

func readFiles(ctx context.Context, directory string, flags []string, earlier string, limit time.Duration) (reading, error) {
	reports, err := sys.MemoryFile()
	if err != nil {
		return reading{}, err
	}
	defer reports.Close()
	null, err := sys.OpenFd(os.DevNull, syscall.O_RDWR)
	if err != nil {
		return reading{}, err
	}
	defer syscall.Close(null)
	scripts, scriptsEnd, err := sys.PipeTo()
	if err != nil {
		return reading{}, err
	}

	program, mark := Program(), "profile."+strconv.FormatUint(rand.Uint64(), 16)+"."
	if path.Base(program) == "bash" {
		flags = append([]string{"--norc"}, flags...)
	}
	// The shell must read nothing by itself.
	variables := slices.DeleteFunc(environment(program, mark, false), func(pair string) bool { return strings.HasPrefix(pair, "ENV=") })
	files := []uintptr{uintptr(null), reports.Fd(), uintptr(null), closed, closed, uintptr(scriptsEnd)}
	// By way of eval, since a file that is read inside another could leave both with `return`.
	entry := `command . /proc/self/fd/5; exec 5<&-; eval "$_sk_reader"`
	arguments := slices.Concat([]string{program}, flags, []string{"-c", entry, path.Base(program)})
	child, err := proc.Start(program, arguments, &syscall.ProcAttr{Dir: directory, Env: variables, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	_ = syscall.Close(scriptsEnd)
	if err != nil {
		scripts.Close()
		return reading{}, err
	}
	var code script
	code.set("_sk_reader", profileReader)
	code.set("_sk_earlier", earlier)
	code.set("_sk_env", containerVariables()["ENV"])
	send(scripts, code.String())

	select {
	case <-child.Done:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	timedOut := !child.HasEnded()
	if timedOut {
		proc.NewFamily(proc.CommandMark(mark), child.Started).Led(child.Token).End(proc.Grace)
	}
	printed, _ := sys.TextAt(reports, 0, maxDumpBytes)
	read := parseReading(printed)
	read.timedOut = timedOut
	return read, ctx.Err()
}

// Each report of profile-reader.sh has four parts. The last report may have been cut short.
func parseReading(printed string) reading {
	parts := strings.SplitN(printed, "\x00", 64)
	whole := (len(parts) - 1) / 4 * 4
	if whole == 0 {
		return reading{}
	}
	last := parts[whole-4:]
	before, after := parseDump(parts[1], parts[2]), parseDump(last[1], last[2])
	functions := parseFunctions(after.functions)
	dropWhatNeedsAPerson(after.aliases, functions, last[3])
	made := newChange(nil)
	made.addVariables(before.variables, after.variables, servesThePrompt)
	made.addAliases(before.aliases, after.aliases)
	made.addFunctions(parseFunctions(before.functions), functions)
	var code []string
	// Variables first and functions last, so that no function stands in the way of the rest.
	for _, kind := range []string{"v.", "a.", "f."} {
		for _, name := range slices.Sorted(maps.Keys(made.files)) {
			if strings.HasPrefix(name, kind) {
				code = append(code, made.files[name])
			}
		}
	}
	return reading{code: strings.Join(code, "\n"), loggedIn: last[0] == "logged-in"}
}
