package server

import (
	"net"
	"os"

	"sandkeeper/agent/commands"
	"sandkeeper/agent/places"
	"sandkeeper/agent/still"
)

// Revive is for the keeper. If a server was killed and no host comes back, what it ran would keep the sandbox up for ever.
func Revive(maySpawn bool) {
	commands.EndOrphans()
	// Getting the address shows that there is no server, and lets none begin a hold meanwhile.
	listener, err := net.ListenUnix("unix", address())
	if err != nil {
		return
	}
	still.EndOrphaned()
	listener.Close()
	if maySpawn {
		// Where a server starts may be all that tells it the image's directory.
		_ = os.Chdir(places.ImageDirectory)
		_ = Spawn(true)
		_ = os.Chdir("/")
	}
}
