package files

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"
	"syscall"

	"sandkeeper/agent/sys"
)

// read sends Length bytes from Offset on, or all the rest. The files of /proc claim no size, so the host counts too.
func read(t *task) error {
	from, err := openFollowing(t.Path)
	if err != nil {
		return err
	}
	defer from.Close()
	if t.MostBytes != nil && from.before.Size() > *t.MostBytes {
		return refusal("too-large", t.Path)
	}
	length := int64(math.MaxInt64)
	if t.Length != nil {
		length = *t.Length
	}
	if err = t.begun(); err == nil {
		_, err = from.send(t, t, t.Offset, length)
	}
	return err
}

// source is an open file, which stays whole if another is renamed over it.
type source struct {
	*os.File
	before os.FileInfo
}

func mustBeRegular(path string, info os.FileInfo) error {
	switch {
	case info.IsDir():
		return at("open", path, syscall.EISDIR)
	case !info.Mode().IsRegular():
		return refusal("not-regular", path)
	}
	return nil
}

// It looks first, since opening a pipe or a device has effects of its own.
func openFollowing(path string) (source, error) {
	info, err := os.Stat(path)
	if err == nil {
		err = mustBeRegular(path, info)
	}
	if err != nil {
		return source{}, err
	}
	return openSource(path, 0)
}

func openSource(path string, flags int) (source, error) {
	file, err := os.OpenFile(path, flags|os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return source{}, err
	}
	info, err := file.Stat()
	if err == nil {
		err = mustBeRegular(path, info)
	}
	if err != nil {
		file.Close()
	}
	return source{file, info}, err
}

func (from source) changed() error { return refusal("changed", from.Name()) }

// send fails unless all that it has sent is of one version. Nothing keeps a file still while it is read, and one that
// shrinks or is rewritten would arrive as a mixture. One that grows may only be a log: a second read tells.
func (from source) send(ctx context.Context, to io.Writer, offset, length int64) (int64, error) {
	sent, sum, err := from.pass(ctx, to, offset, length)
	if err != nil {
		return sent, err
	}
	after, err := from.Stat()
	if err != nil || after.Size() == from.before.Size() && after.ModTime().Equal(from.before.ModTime()) {
		return sent, err
	}
	if after.Size() > from.before.Size() {
		if again, sumAgain, err := from.pass(ctx, io.Discard, offset, sent); err != nil || again == sent && sumAgain == sum {
			return sent, err
		}
	}
	return sent, from.changed()
}

func (from source) pass(ctx context.Context, to io.Writer, offset, length int64) (sent int64, sum uint32, err error) {
	buffer := sys.Buffer()
	defer sys.Recycle(buffer)
	// An offset past the largest file that there can be is refused, and some of the kernel's files can't seek at all.
	if _, err := from.Seek(offset, io.SeekStart); errors.Is(err, syscall.EINVAL) && offset > 0 {
		return 0, 0, nil
	} else if err != nil && offset > 0 {
		return 0, 0, err
	}
	for err == nil && sent < length {
		var count int
		if count, err = from.Read(buffer[:min(int64(len(buffer)), length-sent)]); err == io.EOF {
			return sent, sum, nil
		}
		if err == nil {
			sent, sum = sent+int64(count), crc32.Update(sum, crc32.IEEETable, buffer[:count])
			_, err = to.Write(buffer[:count])
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	return sent, sum, err
}
