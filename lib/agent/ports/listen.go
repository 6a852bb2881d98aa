package ports

import (
	"context"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"sandkeeper/agent/walls"
	"sandkeeper/agent/wire"
)

const (
	// Further clients wait in the backlog.
	mostAccepted = 256
	// Longer than a host waits to begin a call.
	claimingTime = time.Minute
	retryTime    = 100 * time.Millisecond
)

// Listen binds 127.0.0.1 until the call is stopped. It notes "opened", and then "accepted" with an id for each client.
func (holder *Holder) Listen(call *wire.Call, request Request) (any, error) {
	listener, err := listen(netip.AddrPortFrom(loopback4(), request.Port))
	if err == syscall.EADDRINUSE {
		return nil, &wire.Failure{Code: "in-use", Message: err.Error()}
	} else if err != nil {
		return nil, err
	}
	opened := news{Event: "opened"}
	if request.ServesNames {
		if err := holder.serveNames(call); err != nil {
			opened.Problem = err.Error()
		}
	}
	_ = call.Note(opened)
	holder.offerEach(call, call, listener)
	return nil, nil
}

// offerEach closes the listener once the context is done.
func (holder *Holder) offerEach(ctx context.Context, call *wire.Call, listener *socket) {
	defer listener.close()
	context.AfterFunc(ctx, func() { listener.giveUpIn(0) })
	for ctx.Err() == nil {
		if peer, err := listener.accept(); err == nil {
			holder.offer(call, peer)
		} else if ctx.Err() == nil {
			time.Sleep(retryTime)
		}
	}
}

// offer keeps a client for Accept. It is reset if the listener ends first, or the host never comes for it.
func (holder *Holder) offer(call *wire.Call, peer *socket) {
	accepted := news{Event: "accepted"}
	if place := peer.destination(); walls.Named.Contains(place.Addr()) {
		if accepted.Host, accepted.Port = nameAt(place.Addr()), place.Port(); accepted.Host == "" {
			peer.close()
			return
		}
	}
	select {
	case holder.accepted <- struct{}{}:
	case <-call.Done():
		peer.close()
		return
	}
	waiting, stopWaiting := context.WithTimeout(call, claimingTime)
	holder.mutex.Lock()
	holder.lastID++
	id := holder.lastID
	holder.unclaimed[id] = client{peer, stopWaiting}
	holder.mutex.Unlock()
	context.AfterFunc(waiting, func() {
		if holder.claim(id) != nil {
			peer.close()
			<-holder.accepted
		}
	})
	accepted.ID = id
	_ = call.Note(accepted)
}

type client struct {
	peer        *socket
	stopWaiting func()
}

// claim gives a client once, and nil from then on.
func (holder *Holder) claim(id int) *socket {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	found, ok := holder.unclaimed[id]
	if ok {
		delete(holder.unclaimed, id)
		found.stopWaiting()
	}
	return found.peer
}

// Accept carries the connection of a client that Listen has noted.
func (holder *Holder) Accept(call *wire.Call, request struct{ ID int }) (any, error) {
	peer := holder.claim(request.ID)
	if peer == nil {
		return nil, errors.New("that client has gone")
	}
	// The host counts a connection until its result.
	call.Afterwards(func() { <-holder.accepted })
	holder.carry(call, peer)
	return nil, nil
}
