package files

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"syscall"

	"sandkeeper/agent/sys"
)

// download sends a tree's entries, or a file's entry and then all of the file. It starts when the host ends the input.
func download(t *task) error {
	_ = t.begun()
	if _, err := t.WriteTo(io.Discard); err != nil {
		return err
	}
	if info, err := os.Stat(t.Path); err == nil && info.IsDir() {
		return sendTree(t, t, t.Path)
	}
	from, err := openFollowing(t.Path)
	if err != nil {
		return err
	}
	defer from.Close()
	if err = entryOf("", from.before).writeTo(t); err == nil {
		_, err = from.send(t, t, 0, math.MaxInt64)
	}
	return err
}

// Sockets, pipes and devices are left out.
func sendTree(ctx context.Context, host io.Writer, root string) error {
	to := bufio.NewWriterSize(host, sys.BufferBytes)
	err := walk(ctx, root+"/", func(e entry, _ *syscall.Stat_t, contents func(io.Writer) error) error {
		if !e.is(syscall.S_IFREG) && !e.is(syscall.S_IFDIR) && !e.is(syscall.S_IFLNK) {
			return nil
		}
		if err := e.writeTo(to); err != nil || contents == nil {
			return err
		}
		return contents(to)
	})
	return cmp.Or(err, to.Flush())
}
