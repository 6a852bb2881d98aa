package setup

import (
	"fmt"
	"os"
	"syscall"
)

const setNoNewPrivileges = 38

// ForgoPrivileges does what the engine's no-new-privileges would, where the host has had to leave that out.
func ForgoPrivileges() error {
	if os.Getenv("_SANDKEEPER_NO_NEW_PRIVILEGES") == "" {
		return nil
	}
	if _, _, errno := syscall.AllThreadsSyscall6(syscall.SYS_PRCTL, setNoNewPrivileges, 1, 0, 0, 0, 0); errno != 0 {
		return fmt.Errorf("could not set no_new_privs: %w", errno)
	}
	return nil
}
