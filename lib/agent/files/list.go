package files

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
)

// list sends an entry, with no contents, for each thing down to Depth.
func list(t *task) error {
	to := bufio.NewWriterSize(t, 32<<10)
	return cmp.Or(listFolder(to, t.Path, "", t.Depth), to.Flush())
}

func listFolder(to io.Writer, root, folder string, depth int) error {
	names, err := namesIn(root + folder)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := folder + "/" + name
		info, err := os.Lstat(root + path)
		if err == nil {
			err = entryOf(path, info).writeTo(to)
		}
		if err == nil && info.IsDir() && depth > 1 {
			// A folder that may not be read is listed without its contents.
			if err = listFolder(to, root, path, depth-1); errors.Is(err, syscall.EACCES) {
				continue
			}
		}
		if err != nil && !isMissing(err) {
			return err
		}
	}
	return nil
}
