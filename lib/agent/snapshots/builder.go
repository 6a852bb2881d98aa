package snapshots

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// level is a folder that is being filled.
type level struct {
	// folder is nil for one that is passed over.
	*folder
	entry
	// unlisted is what it held before, and no entry has named yet.
	unlisted paths
}

// builder makes the entries of one part after another. The stream may be anyone's, so it trusts no name and follows no link.
type builder struct {
	RestoreRequest
	shortfall
	input  io.Reader
	mounts paths
	buffer []byte
	part   Part
	top    *folder
	levels []*level
	// unchecked is what it has written since it looked at the disk's free space.
	unchecked int
}

func isDenial(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func (b *builder) build() (err error) {
	if b.top, err = b.openTarget(); err != nil {
		return err
	}
	defer func() {
		for _, open := range append(b.levels, &level{folder: b.top}) {
			if open.folder != nil {
				open.release()
			}
		}
		b.levels = nil
	}()
	if err := readPart(b.input, b.add); err != nil {
		return err
	}
	if err = b.finishDownTo(0); err == nil && b.Flushes && b.top != nil && b.part.Kind == "disk" {
		_, _, _ = syscall.Syscall(sysSyncfs, uintptr(b.top.fd), 0, 0)
	}
	return err
}

// isLeftAlone tells what is neither written nor deleted.
func (b *builder) isLeftAlone(in *folder, name string) bool {
	at := in.pathOf(name)
	return b.mounts[at] && !slices.Contains(b.Folders, at) || isStandIn(in, name) || b.part.Kind == "root" && isNotOfRoot(at) ||
		b.part.Kind == "own" && in.path == b.top.path && !isOwnState(in.path, name)
}

func (b *builder) add(each *entry) error {
	depth, hasEntries := int(each.Depth), each.Kind == isFolder || each.Kind == isMerged
	if depth > len(b.levels) || depth == 0 && (len(b.levels) > 0 || !hasEntries) || depth > 0 && !isName(each.name) {
		return errDamaged
	}
	if err := b.finishDownTo(depth); err != nil {
		return err
	}
	in := b.top
	if depth == 0 {
		each.name = "."
	} else if in = b.levels[depth-1].folder; in != nil {
		// A profile that is left unlisted is deleted, and so is read anew.
		if isStale := b.part.Kind == "own" && depth == 1 && each.name == "login" && !b.KeepsProfile; isStale {
			in = nil
		} else if delete(b.levels[depth-1].unlisted, each.name); b.isLeftAlone(in, each.name) || b.mounts[in.pathOf(each.name)] && !hasEntries {
			in = nil
		}
	}
	if in == nil && b.part.Kind == "disk" && !hasEntries && each.Kind != isSkipped {
		b.Covered++
	}
	if err := b.claim(in, entryBytes); err != nil {
		return err
	}
	switch {
	case hasEntries:
		opened := &level{entry: *each}
		if b.levels = append(b.levels, opened); in == nil {
			return nil
		}
		return b.excuse(in, each, b.open(in, opened))
	case each.Kind == isFile:
		return b.writeFile(in, each)
	case in == nil || each.Kind == isSkipped:
		return nil
	}
	return b.excuse(in, each, b.makeOther(in, each))
}

// excuse passes over what a user other than root may not do to the container's own disk, or to what its image gave it.
func (b *builder) excuse(in *folder, each *entry, err error) error {
	if !isDenial(err) {
		return err
	}
	var stat syscall.Stat_t
	if isRoutine(in.pathOf(each.name)) && b.part.Kind == "root" || in.stat(each.name, &stat) == nil && each.describes(&stat) && (each.Kind != isFile || stat.Mtim.Sec == each.Seconds) {
		return nil
	}
	if b.part.Kind != "root" {
		return err
	}
	b.Denied, b.Example = b.Denied+1, cmp.Or(b.Example, in.pathOf(each.name))
	return nil
}

// create takes the name from whatever has it. No file that exists is written into, since it may have other names.
func (b *builder) create(in *folder, name string, make func() error) error {
	err := make()
	if errors.Is(err, fs.ErrExist) {
		if err = b.remove(in, name); err == nil {
			err = make()
		}
	}
	return in.failure("create", name, err)
}

func (b *builder) open(in *folder, opened *level) (err error) {
	if opened.folder, err = in.enter(opened.name); err != nil {
		if isDenial(err) && syscall.Fchmodat(in.fd, opened.name, 0o700, 0) != nil {
			return err
		} else if !isDenial(err) {
			if err := b.create(in, opened.name, func() error { return syscall.Mkdirat(in.fd, opened.name, 0o700) }); err != nil {
				return err
			}
		}
		if opened.folder, err = in.enter(opened.name); err != nil {
			return err
		}
	}
	opened.makeWritable()
	if opened.Kind == isMerged {
		return nil
	}
	// What is made in it would inherit an ACL.
	if readAttributes(opened.shortPathOf(".")) != "" {
		clearAttributes(opened.shortPathOf("."))
	}
	names, err := opened.names()
	opened.unlisted = paths{}
	for _, name := range names {
		opened.unlisted[name] = true
	}
	return err
}

func (in *folder) makeWritable() {
	var stat syscall.Stat_t
	if syscall.Fstat(in.fd, &stat) == nil && stat.Mode&0o700 != 0o700 && !isPrivileged() {
		_ = syscall.Fchmod(in.fd, stat.Mode&0o7777|0o700)
	}
}

// A folder is finished last, since filling it changes its time, and its mode may forbid that.
func (b *builder) finishDownTo(depth int) (err error) {
	for ; len(b.levels) > depth && err == nil; b.levels = b.levels[:len(b.levels)-1] {
		done := b.levels[len(b.levels)-1]
		if done.folder == nil {
			continue
		}
		for name := range done.unlisted {
			if !b.isGuarded(done.path) {
				err = cmp.Or(err, unlessDenied(b.remove(done.folder, name)))
			}
		}
		// The top of the agent's folder is open to whom this container needs it to be.
		if b.part.Kind != "own" || done.Depth > 0 {
			err = cmp.Or(err, settle(done.folder, ".", &done.entry))
		}
		done.release()
	}
	return err
}

func (b *builder) isGuarded(at string) bool {
	return slices.ContainsFunc(b.Guarded, func(guarded string) bool { return isWithin(at, guarded) })
}

func unlessDenied(err error) error {
	if isDenial(err) {
		return nil
	}
	return err
}

// remove leaves mounts, and the folders on the way to them.
func (b *builder) remove(in *folder, name string) error {
	if b.mounts[in.pathOf(name)] || b.isLeftAlone(in, name) {
		return nil
	}
	err := syscall.Unlinkat(in.fd, name)
	if err == nil || err == syscall.ENOENT {
		return nil
	}
	inside, notFolder := in.enter(name)
	if notFolder != nil {
		return in.failure("delete", name, err)
	}
	defer inside.release()
	inside.makeWritable()
	names, err := inside.names()
	for _, each := range names {
		err = cmp.Or(err, b.remove(inside, each))
	}
	if failed := syscall.Rmdir(in.shortPathOf(name)); err == nil && failed != syscall.ENOTEMPTY {
		return in.failure("delete", name, failed)
	}
	return err
}

func (b *builder) writeFile(in *folder, each *entry) error {
	fd := -1
	if in != nil {
		err := b.create(in, each.name, func() (err error) {
			fd, err = syscall.Openat(in.fd, each.name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o600)
			return err
		})
		if err := b.excuse(in, each, err); err != nil {
			return err
		}
	}
	if fd < 0 {
		return readRuns(b.input, each.Size, b.buffer, discard)
	}
	defer syscall.Close(fd)
	err := readRuns(b.input, each.Size, b.buffer, func(bytes []byte, offset int64) error {
		if len(bytes) == 0 {
			return in.failure("write", each.name, syscall.Ftruncate(fd, offset))
		}
		if err := b.claim(in, len(bytes)); err != nil {
			return err
		}
		for len(bytes) > 0 {
			count, err := syscall.Pwrite(fd, bytes, offset)
			if err != nil {
				return in.failure("write", each.name, err)
			}
			bytes, offset = bytes[count:], offset+int64(count)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return settle(in, each.name, each)
}

func (b *builder) makeOther(in *folder, each *entry) (err error) {
	switch kind := uint32(each.Mode) & syscall.S_IFMT; {
	case each.Kind == isKept:
		if in.stat(each.name, new(syscall.Stat_t)) != nil && !isRoutine(in.pathOf(each.name)) {
			b.Missing, b.Example = b.Missing+1, cmp.Or(b.Example, in.pathOf(each.name))
		}
		return nil
	case each.Kind == isRemoval || each.Kind == isHardLink:
		return b.follow(in, each)
	case each.Kind == isSymlink && kind == syscall.S_IFLNK:
		err = b.create(in, each.name, func() error { return os.Symlink(each.link, in.shortPathOf(each.name)) })
	case each.Kind == isSpecial && (kind == syscall.S_IFIFO || kind == syscall.S_IFSOCK):
		err = b.create(in, each.name, func() error { return syscall.Mknodat(in.fd, each.name, kind|0o600, 0) })
		// A socket is nothing without its process, and not every filesystem can make one so.
		if err != nil && kind == syscall.S_IFSOCK {
			return nil
		}
	default:
		return errDamaged
	}
	if err != nil {
		return err
	}
	return settle(in, each.name, each)
}

// follow is for the entries that name another path of the part.
func (b *builder) follow(in *folder, each *entry) error {
	at := path.Join(b.part.Target, each.link)
	if b.part.Kind != "own" && b.isForeign(at) || each.Kind == isRemoval && b.isGuarded(at) {
		return nil
	}
	parent, name, err := b.top.parentOf(each.link)
	if err == nil {
		defer parent.release()
		if each.Kind == isRemoval {
			return b.remove(parent, name)
		}
		err = b.create(in, each.name, func() error { return os.Link(parent.shortPathOf(name), in.shortPathOf(each.name)) })
	}
	// Its first name was passed over.
	if b.part.Kind == "root" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
		return nil
	}
	return err
}
