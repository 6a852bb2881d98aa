package ports

import (
	"fmt"
	"slices"
	"strings"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

const (
	// Linux lists the servers first.
	mostTableBytes = 4 << 20
	stateListening = "0A"
)

// Every address, 127.0.0.1, ::ffff:127.0.0.1 and ::1, as a little-endian kernel spells them but for leading zeros.
var reachable = []string{"", "100007F", "FFFF00000100007F", "1000000"}

// Probe says whether Connect would find a server. It makes no connection.
func Probe(_ *wire.Call, request Request) (any, error) {
	has := func(table string) bool { return hasServer(sys.Text(table, mostTableBytes), request.Port) }
	return map[string]bool{"isListening": has("/proc/net/tcp") || has("/proc/net/tcp6")}, nil
}

func hasServer(table string, port uint16) bool {
	suffix := fmt.Sprintf(":%04X", port)
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == stateListening {
			address, isOnPort := strings.CutSuffix(fields[1], suffix)
			if isOnPort && slices.Contains(reachable, strings.TrimLeft(address, "0")) {
				return true
			}
		}
	}
	return false
}
