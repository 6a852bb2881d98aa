package setup

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

const maxTableBytes = 16 << 20

// PrepareUser runs as root, and opens these folders to the sandbox's own user. It does what it can of that.
func PrepareUser(folders []string) {
	// A backend that knows of more mounts than the host says which folders are ours.
	if given, isGiven := os.LookupEnv("_SANDKEEPER_FOLDERS"); isGiven {
		folders = strings.FieldsFunc(given, func(letter rune) bool { return letter == ':' })
		// The keeper runs as that user, and made the FIFO.
		var fifo syscall.Stat_t
		if syscall.Lstat(places.Run+"/hold", &fifo) == nil {
			nameUser(fifo.Uid, fifo.Gid)
		}
	}
	for _, folder := range append(folders, places.OwnDisk) {
		added, makes := uint32(0o777), folder == places.OwnDisk
		switch folder {
		case "/home":
			if mountedType(folder) != "tmpfs" {
				continue
			}
			makeHomes()
		case "/tmp", "/var/tmp":
			added, makes = added|syscall.S_ISVTX, true
		}
		addMode(folder, makes, added)
	}
}

// mountedType gives "" for what is no mount.
func mountedType(target string) (kind string) {
	for line := range strings.Lines(sys.Text("/proc/mounts", maxTableBytes)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == target {
			kind = fields[2]
		}
	}
	return kind
}

// tableHome is the home, if /etc/passwd can hold it.
func tableHome() string {
	if strings.ContainsFunc(places.Home, func(letter rune) bool { return letter == ':' || unicode.IsControl(letter) }) {
		return "/root"
	}
	return places.Home
}

// whoami, ssh and git look the uid up.
func nameUser(uid, gid uint32) {
	shell := "/bin/sh"
	for _, bash := range []string{"/bin/bash", "/usr/bin/bash"} {
		if sys.Exists(bash) {
			shell = bash
		}
	}
	addEntry("/etc/passwd", uid, fmt.Sprintf("%d::%s:%s", gid, tableHome(), shell))
	addEntry("/etc/group", gid, "")
}

// addEntry names an id that has no name, unless the file is the host's.
func addEntry(table string, id uint32, rest string) {
	if mountedAround(table) {
		return
	}
	text, name, number := sys.Text(table, maxTableBytes), "sandbox", strconv.Itoa(int(id))
	for line := range strings.Lines(text) {
		fields := strings.Split(line, ":")
		if len(fields) > 2 && fields[2] == number {
			return
		} else if fields[0] == "sandbox" {
			name = "sandbox" + number
		}
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		name = "\n" + name
	}
	if file, err := os.OpenFile(table, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o644); err == nil {
		fmt.Fprintf(file, "%s:x:%s:%s\n", name, number, rest)
		file.Close()
	}
}

// makeHomes is for those that the image names but lacks. It follows no link that the user may put in place of one.
func makeHomes() {
	defer syscall.Umask(syscall.Umask(0))
	for line := range strings.Lines(sys.Text("/etc/passwd", maxTableBytes)) {
		if fields := strings.Split(line, ":"); len(fields) > 5 && path.Dir(fields[5]) == "/home" && os.Mkdir(fields[5], 0o777) == nil {
			uid, _ := strconv.Atoi(fields[2])
			gid, _ := strconv.Atoi(fields[3])
			// On Docker this root may have no capabilities, so that may fail.
			_ = os.Lchown(fields[5], uid, gid)
		}
	}
}
