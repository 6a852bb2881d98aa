// Package setup does what a container needs before its first command.
package setup

import (
	"io"
	"os"
	"syscall"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// IsUnprepared says whether PrepareUser has yet to open the user's folders.
func IsUnprepared() bool {
	return places.Kept() != places.OwnDisk || !sys.May(sys.Write, "/tmp") || !sys.May(sys.Write, "/root")
}

// EmptyFolders says of each folder whether it can be read, and is empty.
func EmptyFolders(_ *wire.Call, request struct{ Folders []string }) (any, error) {
	areEmpty := make([]bool, len(request.Folders))
	for index, folder := range request.Folders {
		sys.Briefly(func() {
			if open, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
				_, err = open.Readdirnames(1)
				areEmpty[index] = err == io.EOF
				open.Close()
			}
		})
	}
	return map[string]any{"areEmpty": areEmpty}, nil
}
