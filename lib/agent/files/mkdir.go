package files

import (
	"os"
	"syscall"
)

func mkdir(t *task) error {
	path := trimmed(t.Path)
	if _, err := os.Lstat(path); err == nil {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return syscall.EEXIST
		}
	}
	return makeFolder(path)
}
