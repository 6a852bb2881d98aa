package ports

import (
	"encoding/binary"
	"hash/fnv"
	"net/netip"

	"sandkeeper/agent/walls"
)

// A wildcard lets a sandbox ask for names without end.
const mostNames = 1 << 16

// addresses gives each name a place of its own on the loopback, so that a connection's address tells which name was meant.
// A name gets the same one from the next agent, as clients remember them.
type addresses map[netip.Addr]string

func (known addresses) of(name string) netip.Addr {
	if len(known) >= mostNames {
		clear(known)
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	first, size := binary.BigEndian.Uint32(walls.Named.Addr().AsSlice()), uint32(1)<<(32-walls.Named.Bits())
	for offset := hash.Sum32(); ; offset++ {
		// The first is left for probing.
		address := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, first+1+offset%(size-1))))
		if owner, isTaken := known[address]; !isTaken || owner == name {
			known[address] = name
			return address
		}
	}
}
