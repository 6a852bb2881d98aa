package files

import (
	"cmp"
	"io"
	"os"
	"slices"
	"syscall"
)

// builder makes a new tree. Its folders can all be written until finishFolders.
type builder struct {
	root    string
	folders []entry
}

// add is a visitor. With no facts, the thing is this user's.
func (tree *builder) add(e entry, facts *syscall.Stat_t, contents func(io.Writer) error) (err error) {
	path := tree.root + e.path
	switch {
	case e.is(syscall.S_IFDIR):
		tree.folders = append(tree.folders, e)
		err = os.Mkdir(path, 0o700)
	case e.is(syscall.S_IFLNK):
		err = os.Symlink(e.link, path)
	case e.link != "":
		return os.Link(tree.root+e.link, path)
	case e.is(syscall.S_IFREG):
		err = create(path, contents)
	default:
		err = at("make", path, syscall.Mknod(path, e.mode, 0))
	}
	if err == nil && facts != nil && os.Lchown(path, int(facts.Uid), int(facts.Gid)) != nil {
		e.mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
	switch {
	case err != nil || e.is(syscall.S_IFDIR):
		return err
	case e.is(syscall.S_IFLNK):
		// Not every file system keeps a link's time.
		_ = setTime(path, e.mtime)
		return nil
	}
	return stamp{&e.mode, &e.mtime}.put(path)
}

func create(path string, contents func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(contents(file), file.Close())
}

// finishFolders takes where the tree is by now. A folder that was there, and is another user's, keeps its mode and time.
func (tree *builder) finishFolders(root string) {
	for _, folder := range slices.Backward(tree.folders) {
		_ = stamp{&folder.mode, &folder.mtime}.put(root + folder.path)
	}
}
