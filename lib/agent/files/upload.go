package files

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"sandkeeper/agent/sys"
)

// upload takes what download sends. It does nothing until the first entry has come.
func upload(t *task) error {
	_ = t.begun()
	first, err := readEntry(t)
	if err != nil {
		return err
	}
	if first.is(syscall.S_IFDIR) {
		return receiveTree(t, first, trimmed(t.Path), t.Owner)
	}
	return replace(t.Path, t.Owner, stamp{&first.mode, &first.mtime}, func(draft io.Writer) error {
		_, err := t.WriteTo(draft)
		return err
	})
}

// receiveTree builds a draft, and moves the tree into place only once all of it has come.
func receiveTree(host io.Reader, first entry, target, owner string) error {
	near := nearest(target)
	if info, err := os.Stat(near); err != nil || !info.IsDir() {
		return at("enter", near, syscall.ENOTDIR)
	}
	sweep(near, owner)
	tree := builder{root: newDraft(near, owner)}
	defer discard(tree.root)
	if err := tree.receive(host, first); err != nil {
		return err
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		if err := checkMerge(tree.root, target); err != nil {
			return err
		}
		if err := merge(tree.root, target, owner, true); err != nil {
			return err
		}
		// The folder itself keeps its own mode and time.
		tree.folders = tree.folders[1:]
		tree.finishFolders(target)
		return nil
	}
	err := makeFolder(parentOf(target))
	if err == nil {
		err = rename(tree.root, target)
	}
	if err == nil {
		tree.finishFolders(target)
	}
	return err
}

func (tree *builder) receive(host io.Reader, next entry) (err error) {
	buffer := sys.Buffer()
	defer sys.Recycle(buffer)
	contents := func(file io.Writer) error {
		// Without the wrapper, a file would copy with a small buffer of its own.
		count, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(host, next.size), buffer)
		if err == nil && count < next.size {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	for err == nil {
		if err = tree.add(next, nil, contents); err == nil {
			if next, err = readEntry(host); err == io.EOF {
				return nil
			}
		}
	}
	return err
}

// checkMerge finds what would stop a merge halfway.
func checkMerge(draft, target string) error {
	found, err := os.ReadDir(draft)
	for index := 0; err == nil && index < len(found); index++ {
		name, isFolder := "/"+found[index].Name(), found[index].IsDir()
		switch there, _ := os.Lstat(target + name); {
		case there == nil:
		case there.IsDir() && isFolder:
			err = checkMerge(draft+name, target+name)
		case there.IsDir():
			err = at("replace", target+name, syscall.EISDIR)
		case isFolder && !isLink(there):
			err = at("replace", target+name, syscall.ENOTDIR)
		case isFolder:
			if followed, _ := os.Stat(target + name); followed != nil && followed.IsDir() {
				err = refusal("link-to-folder", target+name)
			}
		}
	}
	return err
}

// merge empties the draft into the target. What goes into another mount gets a draft of its own there.
func merge(draft, target, owner string, mayCross bool) error {
	found, err := os.ReadDir(draft)
	for index := 0; err == nil && index < len(found); index++ {
		from, to := draft+"/"+found[index].Name(), target+"/"+found[index].Name()
		var there os.FileInfo
		if found[index].IsDir() {
			there, _ = os.Lstat(to)
		}
		if there != nil && there.IsDir() {
			if sys.Access(to, sys.Write) != nil {
				_ = chmod(to, factsOf(there).Mode|0o200)
			}
			err = merge(from, to, owner, true)
			continue
		}
		if there != nil && isLink(there) {
			_ = syscall.Unlink(to)
		}
		if err = rename(from, to); mayCross && errors.Is(err, syscall.EXDEV) {
			return mergeAcross(draft, target, owner)
		}
	}
	return err
}

func mergeAcross(draft, target, owner string) error {
	second := newDraft(target, owner)
	defer discard(second)
	if err := copyTree(context.Background(), draft, second); err != nil {
		return err
	}
	return merge(second, target, owner, false)
}
