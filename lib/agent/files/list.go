package files

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
)

// list sends an entry, with no contents, for each thing down to Depth. Its link holds the details.
func list(t *task) error {
	to := bufio.NewWriterSize(t, 32<<10)
	return cmp.Or(listFolder(to, t.Path, "", t.Depth, t.detailer()), to.Flush())
}

func listFolder(to io.Writer, root, folder string, depth int, detail func(string, os.FileInfo) string) error {
	names, err := namesIn(root + folder)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := folder + "/" + name
		info, err := os.Lstat(root + path)
		if err == nil {
			found := entryOf(path, info)
			found.link = detail(root+path, info)
			err = found.writeTo(to)
		}
		if err == nil && info.IsDir() && depth > 1 {
			// A folder that may not be read is listed without its contents.
			if err = listFolder(to, root, path, depth-1, detail); errors.Is(err, syscall.EACCES) {
				continue
			}
		}
		if err != nil && !isMissing(err) {
			return err
		}
	}
	return nil
}
