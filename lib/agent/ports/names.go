package ports

import (
	"context"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

const (
	mostUnanswered = 256
	mostListeners  = 256
)

// It outlasts each holder.
var named = struct {
	sync.Mutex
	addresses
}{addresses: addresses{}}

func addressOf(name string) netip.Addr {
	named.Lock()
	defer named.Unlock()
	return named.of(name)
}

func nameAt(address netip.Addr) string {
	named.Lock()
	defer named.Unlock()
	return named.addresses[address]
}

type unanswered struct {
	query
	from syscall.Sockaddr
}

// nameServer lets clients that know of no proxy use one. It answers each name that the host allows with an address on
// the loopback, and offers the host the connections that come there.
type nameServer struct {
	holder *Holder
	call   *wire.Call
	socket *socket
	// The kernel brings connections for every such address and port to the proxy's. Otherwise each needs a listener.
	isRedirected bool

	mutex     sync.Mutex
	lastID    int
	waiting   map[int]unanswered
	listeners map[netip.AddrPort]func()
	oldest    []netip.AddrPort
}

// serveNames lasts as long as the call. The proxy's port must be open already.
func (holder *Holder) serveNames(call *wire.Call) error {
	socket, err := openSocket(netip.AddrPortFrom(loopback4(), 53), syscall.SOCK_DGRAM, func(fd int, address syscall.Sockaddr) error {
		// The last holder's may still be closing.
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
		return syscall.Bind(fd, address)
	})
	if err != nil {
		return err
	}
	nameOwnServer()
	server := &nameServer{holder: holder, call: call, socket: socket, waiting: map[int]unanswered{}, listeners: map[netip.AddrPort]func(){}}
	if probe, err := dial(call, netip.AddrPortFrom(walls.Named.Addr(), 1)); err == nil {
		server.isRedirected = true
		probe.close()
	}
	holder.mutex.Lock()
	holder.names = server
	holder.mutex.Unlock()
	go server.serve()
	return nil
}

func (server *nameServer) serve() {
	defer server.socket.close()
	context.AfterFunc(server.call, func() { server.socket.giveUpIn(0) })
	var hostname string
	sys.Briefly(func() { hostname, _ = os.Hostname() })
	packet := make([]byte, 1500)
	for {
		length, from, err := server.socket.receive(packet)
		if err != nil {
			return
		}
		asked, ok := parseQuery(packet[:length])
		switch {
		case !ok:
		case strings.EqualFold(asked.name, hostname) || strings.HasSuffix("."+asked.name, ".localhost"):
			server.socket.sendTo(asked.reply(noError, loopback4()), from)
		case asked.isReverse():
			server.socket.sendTo(asked.reply(noSuchName, netip.Addr{}), from)
		default:
			server.mutex.Lock()
			server.lastID++
			id := server.lastID
			server.waiting[id] = unanswered{asked, from}
			delete(server.waiting, id-mostUnanswered)
			server.mutex.Unlock()
			_ = server.call.Note(news{Event: "lookup", ID: id, Host: asked.name})
		}
	}
}

// AnswerRequest is the host's word on a "lookup".
type AnswerRequest struct {
	ID int `json:"id"`
	// Ports are those that the name may be reached on. With none, there is no such name.
	Ports []uint16 `json:"ports"`
}

// Answer replies to the sandbox's resolver.
func (holder *Holder) Answer(_ *wire.Call, request AnswerRequest) (any, error) {
	holder.mutex.Lock()
	server := holder.names
	holder.mutex.Unlock()
	if server == nil {
		return nil, nil
	}
	server.mutex.Lock()
	defer server.mutex.Unlock()
	asked, ok := server.waiting[request.ID]
	delete(server.waiting, request.ID)
	if !ok {
		return nil, nil
	}
	if len(request.Ports) == 0 {
		server.socket.sendTo(asked.reply(noSuchName, netip.Addr{}), asked.from)
		return nil, nil
	}
	address := addressOf(asked.name)
	for _, port := range request.Ports {
		// With an answer, the client would take the sandbox's own server for the other.
		if err := server.listenOn(netip.AddrPortFrom(address, port)); err != nil {
			server.socket.sendTo(asked.reply(serverFailure, address), asked.from)
			return map[string]uint16{"portInUse": port}, nil
		}
	}
	server.socket.sendTo(asked.reply(noError, address), asked.from)
	return nil, nil
}

func (server *nameServer) listenOn(place netip.AddrPort) error {
	if server.isRedirected || server.listeners[place] != nil {
		return nil
	}
	listener, err := listen(place)
	if err != nil {
		return err
	}
	if len(server.oldest) == mostListeners {
		server.listeners[server.oldest[0]]()
		delete(server.listeners, server.oldest[0])
		server.oldest = server.oldest[1:]
	}
	listening, stop := context.WithCancel(server.call)
	server.listeners[place], server.oldest = stop, append(server.oldest, place)
	go server.holder.offerEach(listening, server.call, listener)
	return nil
}
