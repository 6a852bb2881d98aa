package setup

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/accounts"
	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

// What the kernel shows for an owner that the container has no id for.
const unmapped = 65534

type owned struct {
	folder   string
	uid, gid uint32
}

// mountedFolders are the user's that can be written, as the backend lists them.
func mountedFolders() (folders []owned) {
	for folder := range strings.SplitSeq(os.Getenv("_SANDKEEPER_MOUNTED"), "\n") {
		if stat, ok := sys.Stat(folder); ok && stat.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			folders = append(folders, owned{folder, stat.Uid, stat.Gid})
		}
	}
	return folders
}

// Root can use anyone's files, so a folder of root's asks for nothing.
func (mounted owned) needsOwner() bool { return mounted.uid != 0 && mounted.uid != unmapped }

// Misowned gives the mounted folders in which what commands write is not the owner's.
func Misowned() (folders []string) {
	for _, mounted := range mountedFolders() {
		if mounted.needsOwner() && int(mounted.uid) != os.Geteuid() && places.Guest == "" {
			folders = append(folders, mounted.folder)
		}
	}
	return folders
}

// TakeUser makes this program whoever is to run the commands. If that is a change, it starts again as that user.
//
// In place of root that is the owner of a mounted folder, with root's capabilities: so what it writes there is the owner's,
// and it can do all that root could.
func TakeUser() error {
	if places.Guest != "" {
		return becomeGuest()
	}
	if os.Geteuid() != 0 || places.HostMark != "" {
		return nil
	}
	folders := mountedFolders()
	first := slices.IndexFunc(folders, owned.needsOwner)
	if first < 0 || !accounts.CanKeepPower() {
		giveFolders(0, places.Home)
		if len(folders) > 0 && accounts.InSystem(accounts.Sudo) == "" {
			linkStandIns([]string{accounts.Sudo})
		}
		return nil
	}
	owner := folders[first]
	owner.settle()
	isAbsent := func(name string) bool { return accounts.InSystem(name) == "" }
	linkStandIns(append(slices.DeleteFunc(slices.Clone(accounts.Installers), isAbsent), accounts.Sudo))
	if err := accounts.BecomeWithPower(int(owner.uid), int(owner.gid)); err != nil {
		return fmt.Errorf("could not become the owner of %s: %w", owner.folder, err)
	}
	return startAgain()
}

func (owner owned) settle() {
	giveFolders(int(owner.uid), places.Home, places.Workspace, places.ImageDirectory)
	nameUser(owner.uid, owner.gid)
	moveHome(owner.uid)
}

// Resettle is for after a restore, whose files may be from a container that ran as someone else.
func Resettle() {
	if places.Guest != "" {
		return
	} else if uid := os.Geteuid(); uid == 0 {
		giveFolders(0, places.Home)
	} else if sys.MayChangeUser() {
		owned{uid: uint32(uid), gid: uint32(os.Getegid())}.settle()
	}
}

func startAgain() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

func becomeGuest() error {
	account, err := accounts.Lookup(places.Guest)
	if err != nil {
		return err
	}
	for name, value := range account.Variables() {
		os.Setenv(name, value)
	}
	if os.Geteuid() == 0 {
		addMode(places.Scratch(), true, 0o777|syscall.S_ISVTX)
	}
	if account.UID == os.Geteuid() {
		return nil
	}
	if err := account.Become(); err != nil {
		return fmt.Errorf("its engine gives no right to become %s (%w)", account.Name, err)
	}
	return startAgain()
}

// giveFolders is for those that are ours: pip, for one, uses no home that is another's. The host's user made them,
// and keeps its rights through the group.
func giveFolders(uid int, folders ...string) {
	ours := strings.Split(os.Getenv("_SANDKEEPER_FOLDERS"), ":")
	for _, folder := range folders {
		if slices.Contains(ours, folder) {
			change(folder, false, func(fd int, now syscall.Stat_t) {
				if int(now.Uid) != uid && syscall.Fchmod(fd, now.Mode&0o7777|0o070) == nil {
					_ = syscall.Fchown(fd, uid, -1)
				}
			})
		}
	}
}

// linkStandIns links them by way of our tmpfs. So in a copy of the container that needs none, they lead nowhere.
func linkStandIns(names []string) {
	program, err := os.Executable()
	standIn := places.StandIn()
	if err != nil || mountedAround(places.StandIns) {
		return
	}
	if now, _ := os.Readlink(standIn); now != program {
		draft := fmt.Sprint(standIn, ".", os.Getpid())
		_, _ = os.Symlink(program, draft), os.Rename(draft, standIn)
	}
	_ = os.MkdirAll(places.StandIns, 0o755)
	for _, name := range names {
		_ = os.Symlink(standIn, places.StandIns+"/"+name)
	}
}

// mountedAround says whether a folder may be the host's.
func mountedAround(folder string) bool {
	for ; folder != ""; folder = folder[:strings.LastIndexByte(folder, '/')] {
		if mountedType(folder) != "" {
			return true
		}
	}
	return false
}

// moveHome is for a uid that the image has a user for: ssh and Java take the home from there, and not from HOME.
func moveHome(uid uint32) {
	before := sys.Text("/etc/passwd", maxTableBytes)
	lines := strings.Split(before, "\n")
	for index, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) > 5 && fields[2] == fmt.Sprint(uid) {
			fields[5] = tableHome()
			lines[index] = strings.Join(fields, ":")
		}
	}
	if after := strings.Join(lines, "\n"); after != before && !mountedAround("/etc/passwd") {
		_, _ = sys.Put("/etc/passwd", after), os.Chmod("/etc/passwd", 0o644)
	}
}
