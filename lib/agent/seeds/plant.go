package seeds

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/replica"
	"sandkeeper/agent/sys"
)

// Names in a folder that is being seeded: see lib/agent/README.md.
const (
	pendingName = ".sandkeeper-seed"
	draftName   = ".sandkeeper-seed.draft"
)

// Seed is for one folder. It is part of a container's stored command, so every later version must take it.
type Seed struct {
	Target string
	// From is a folder to copy. Without one, the seed is its Entries.
	From    string
	Entries []Small
	// Owner takes the place of the image's owners.
	Owner *struct{ Uid, Gid uint32 }
	// IsOnce: only while the folder is marked as pending.
	IsOnce bool
}

// Plan is what one container or helper has to seed.
type Plan struct {
	Seeds []Seed
	// Mounts are the targets of those that are not ours.
	Mounts []string
}

// AtStart seeds what the sandbox's own user can.
func AtStart(planJSON string) error {
	var plan Plan
	if err := json.Unmarshal([]byte(planJSON), &plan); err != nil {
		return err
	}
	plan.Seeds = slices.DeleteFunc(plan.Seeds, func(seed Seed) bool {
		return !sys.May(sys.Write, seed.Target) || seed.IsOnce && !sys.Exists(seed.Target+"/"+pendingName)
	})
	_, err := Plant(plan)
	return err
}

// Plant overwrites nothing. It gives the targets that held nothing before.
func Plant(plan Plan) (unused []string, err error) {
	for _, seed := range plan.Seeds {
		names, _ := replica.Names(seed.Target)
		if !slices.ContainsFunc(names, func(name string) bool { return name != pendingName && name != draftName }) {
			unused = append(unused, seed.Target)
		}
		if err := seed.plant(plan.Mounts); err != nil {
			return nil, err
		}
	}
	return unused, nil
}

// Each entry arrives by one rename, so none is ever there in part.
func (seed Seed) plant(mounts []string) error {
	draft, fill := seed.Target+"/"+draftName, seed.write
	if seed.From != "" {
		fill = seed.copy
	}
	if err := cmp.Or(discard(draft), os.MkdirAll(draft, 0o755)); err != nil {
		return err
	}
	err := fill(draft)
	if err == nil {
		err = place(draft, seed.Target, mounts)
	}
	if err = cmp.Or(err, discard(draft)); err != nil {
		return err
	}
	return os.RemoveAll(seed.Target + "/" + pendingName)
}

// The folder may be the host's, where nothing of the image may run with another's rights.
func (seed Seed) tame(entry *replica.Entry) {
	if !entry.IsFolder() {
		entry.Mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
	if seed.Owner != nil {
		entry.Uid, entry.Gid = seed.Owner.Uid, seed.Owner.Gid
	}
}

func (seed Seed) copy(draft string) error {
	entries, err := replica.List(seed.From, replica.Lenient, func(entry *replica.Entry) bool {
		seed.tame(entry)
		return !entry.IsDevice()
	})
	if err != nil || len(entries) == 0 {
		return err
	}
	return replica.Copy{From: seed.From, To: draft, Excuse: replica.Lenient}.Run(entries[1:])
}

func (seed Seed) write(draft string) (err error) {
	for _, small := range seed.Entries {
		switch path := draft + "/" + small.Path; small.Mode & syscall.S_IFMT {
		case syscall.S_IFDIR:
			err = os.Mkdir(path, 0o700)
		case syscall.S_IFLNK:
			err = os.Symlink(string(small.Content), path)
		default:
			err = os.WriteFile(path, small.Content, 0o600)
		}
		if err != nil {
			return err
		}
	}
	for _, small := range slices.Backward(seed.Entries) {
		time := syscall.Timespec{Sec: small.Modified}
		entry := &replica.Entry{Path: small.Path, Stat_t: syscall.Stat_t{Mode: small.Mode, Uid: small.Uid, Gid: small.Gid, Atim: time, Mtim: time}}
		seed.tame(entry)
		err = cmp.Or(err, replica.Settle(draft, entry, replica.Lenient))
	}
	return err
}

// A folder that is there already is entered only if the engine made it, on the way to a mount.
func place(from, to string, mounts []string) error {
	names, err := replica.Names(from)
	for _, name := range names {
		source, target := from+"/"+name, to+"/"+name
		leadsToMount := slices.ContainsFunc(mounts, func(mount string) bool { return strings.HasPrefix(mount, target+"/") })
		if _, missing := os.Lstat(target); missing != nil {
			err = cmp.Or(err, replica.Lenient(move(source, target)))
		} else if leadsToMount && !slices.Contains(mounts, target) && isFolder(source) && isFolder(target) {
			err = cmp.Or(err, place(source, target, mounts))
		}
	}
	return replica.Lenient(err)
}

func isFolder(path string) bool {
	stat, err := os.Lstat(path)
	return err == nil && stat.IsDir()
}

// Only root can move a folder that it may not write.
func move(from, to string) error {
	err := os.Rename(from, to)
	if stat, _ := os.Lstat(from); errors.Is(err, fs.ErrPermission) && stat != nil && stat.IsDir() && os.Chmod(from, 0o700) == nil {
		if err = os.Rename(from, to); err == nil {
			err = os.Chmod(to, stat.Mode())
		}
	}
	return err
}

// Only root can empty a folder that it may not write.
func discard(draft string) error {
	if os.RemoveAll(draft) == nil {
		return nil
	}
	if isFolder(draft) {
		_ = replica.Walk(draft, replica.Lenient, func(entry *replica.Entry) bool {
			return entry.IsFolder() && os.Chmod(draft+"/"+entry.Path, 0o700) == nil
		})
	}
	return os.RemoveAll(draft)
}
