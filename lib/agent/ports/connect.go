// Package ports carries TCP connections between the host and the sandbox's loopback, each as one call.
package ports

import (
	"errors"
	"net/netip"
	"sync"
	"syscall"

	"sandkeeper/agent/wire"
)

// Holder has the connections of one host.
type Holder struct {
	// One connection sends at a time, so a host that is slow to read costs one buffer and not hundreds.
	sending sync.Mutex
	// A token for each connection that has been accepted.
	accepted chan struct{}

	mutex     sync.Mutex
	unclaimed map[int]client
	lastID    int
	names     *nameServer
}

// NewHolder has no connection yet.
func NewHolder() *Holder {
	return &Holder{accepted: make(chan struct{}, mostAccepted), unclaimed: map[int]client{}}
}

// Request names a port of the loopback.
type Request struct {
	Port uint16 `json:"port"`
	// Address is for Connect, which otherwise tries 127.0.0.1 and then ::1.
	Address string `json:"address"`
	// ServesNames is for Listen: the port is the proxy's, and is to get the clients that know of none too.
	ServesNames bool `json:"servesNames"`
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// Connect carries a new connection to a server of the sandbox.
func (holder *Holder) Connect(call *wire.Call, request Request) (any, error) {
	addresses := []netip.Addr{loopback4(), netip.IPv6Loopback()}
	if request.Address != "" {
		address, err := netip.ParseAddr(request.Address)
		if err != nil || !address.IsLoopback() {
			return nil, errors.New("the address is not on the loopback")
		}
		addresses = []netip.Addr{address}
	}
	for _, address := range addresses {
		peer, err := dial(call, netip.AddrPortFrom(address, request.Port))
		switch err {
		case nil:
			holder.carry(call, peer)
			return nil, nil
		case syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM:
			return nil, &wire.Failure{Code: "full", Message: err.Error()}
		}
	}
	return nil, &wire.Failure{Code: "refused", Message: "nothing listens there"}
}
