package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sandkeeper/agent/sys"
)

func move(t *task) error { return movePath(t, trimmed(t.Path), t.To, t.Owner) }

func movePath(ctx context.Context, from, given, owner string) error {
	to := trimmed(given)
	source, err := os.Lstat(from)
	if err != nil {
		return err
	}
	there, _ := os.Lstat(to)
	followed, _ := os.Stat(from)
	switch {
	case os.SameFile(source, there):
		return nil
	case nameOf(from) == "." || nameOf(from) == "..":
		return refusal("dots", from)
	case source.IsDir() && isInside(nearest(parentOf(to)), from):
		return refusal("inside-itself", to)
	case !source.IsDir() && (to != given || there != nil && there.IsDir()):
		return syscall.EISDIR
	case os.SameFile(followed, there):
		return refusal("link-to-itself", to)
	}
	if err := makeFolder(parentOf(to)); err != nil {
		return err
	}
	if err := rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	if err := sys.Access(parentOf(from), sys.Write); err != nil {
		return err
	}
	sweep(parentOf(to), owner)
	draft := newDraft(parentOf(to), owner)
	defer discard(draft)
	if err := copyTree(ctx, from, draft); err != nil {
		return err
	}
	if err := rename(draft, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

func isInside(path, folder string) bool {
	path, err := filepath.EvalSymlinks(path)
	folder, otherErr := filepath.EvalSymlinks(folder)
	return err == nil && otherErr == nil && strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// copyTree copies anything to another file system, with its owners where this user may give them.
func copyTree(ctx context.Context, from, to string) error {
	tree := builder{root: to}
	err := walk(ctx, from, tree.add)
	if err == nil {
		tree.finishFolders(to)
	}
	return err
}
