package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"sandkeeper/agent/places"
)

// CheckSize fails unless all of this program's file has arrived.
func CheckSize(program, size string) error {
	stat, err := os.Stat(program)
	if err == nil && strconv.FormatInt(stat.Size(), 10) != size {
		return fmt.Errorf("only %d of the agent's %s bytes arrived", stat.Size(), size)
	}
	return err
}

// Install gives this program's file the name that it is looked for under.
func Install(program string) error {
	return os.Rename(program, filepath.Join(filepath.Dir(program), "sandkeeper."+places.Build))
}
