package files

import (
	"context"
	"io"
	"os"
	"syscall"
)

// visitor gets each thing of a tree, a folder before what it holds. Only a file's first name has a size, and contents.
type visitor func(e entry, facts *syscall.Stat_t, contents func(io.Writer) error) error

type walker struct {
	ctx        context.Context
	root       string
	visit      visitor
	firstNames map[[2]uint64]string
}

// walk follows no link, unless the root ends with a slash. What vanishes meanwhile is left out.
func walk(ctx context.Context, root string, visit visitor) error {
	return walker{ctx, root, visit, map[[2]uint64]string{}}.enter("")
}

func unlessVanished(path string, err error) error {
	if path != "" && isMissing(err) {
		return nil
	}
	return err
}

func (w walker) enter(path string) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	info, err := os.Lstat(w.root + path)
	if err != nil {
		return unlessVanished(path, err)
	}
	e := entryOf(path, info)
	var names []string
	switch e.size = 0; {
	case info.Mode().IsRegular():
		return w.enterFile(path)
	case info.IsDir():
		names, err = namesIn(w.root + path)
	case isLink(info):
		e.link, err = os.Readlink(w.root + path)
	}
	if err != nil {
		return unlessVanished(path, err)
	}
	err = w.visit(e, factsOf(info), nil)
	for index := 0; err == nil && index < len(names); index++ {
		err = w.enter(path + "/" + names[index])
	}
	return err
}

func (w walker) enterFile(path string) error {
	from, err := openSource(w.root+path, syscall.O_NOFOLLOW)
	if err != nil {
		return unlessVanished(path, err)
	}
	defer from.Close()
	e, facts := entryOf(path, from.before), factsOf(from.before)
	if inode := [2]uint64{facts.Dev, facts.Ino}; facts.Nlink > 1 {
		if e.link = w.firstNames[inode]; e.link != "" {
			e.size = 0
			return w.visit(e, facts, nil)
		}
		w.firstNames[inode] = path
	}
	return w.visit(e, facts, func(to io.Writer) error {
		sent, err := from.send(w.ctx, to, 0, e.size)
		if err == nil && sent < e.size {
			return from.changed()
		}
		return err
	})
}
