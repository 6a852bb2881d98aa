package ports

import (
	"context"
	"io"
	"sync"
	"time"

	"sandkeeper/agent/wire"
)

// How long the peer has to take the last bytes of a connection that the host has closed.
const partingTime = time.Second

// news is a note to the host.
type news struct {
	Event string `json:"event"`
	ID    int    `json:"id,omitempty"`
	// Host and Port are where a client that knows of no proxy wants to go.
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Problem is why names are not served.
	Problem string `json:"problem,omitempty"`
}

// carry joins a call to a connection until the host stops the call. That resets the connection, unless the input was
// complete and all of it has been written.
//
// It notes "opened" first, "written" once the input's end has been passed on, and "reset" after the last of the output.
func (holder *Holder) carry(call *wire.Call, peer *socket) {
	defer peer.close()
	call.Narrow()
	_ = call.Note(news{Event: "opened"})
	context.AfterFunc(call, func() {
		peer.giveUpIn(partingTime)
		call.Input.Cut()
		call.Output.Release()
	})
	noteReset := sync.OnceFunc(func() {
		if call.Err() == nil {
			_ = call.Note(news{Event: "reset"})
		}
	})

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if holder.send(call, peer) == io.EOF {
			_ = call.EndOutput()
		} else {
			noteReset()
		}
	}()
	if _, err := io.Copy(peer, call.Input); err == nil {
		peer.closeWrite()
		_ = call.Note(news{Event: "written"})
	} else {
		go discardInput(call, sent)
		<-sent
		noteReset()
	}
	<-sent
	<-call.Done()
}

// After a failed write, what the peer had sent is still read, since it may say why. A host that reads only once it has
// written everything must get that far.
func discardInput(call *wire.Call, sent <-chan struct{}) {
	_, err := io.Copy(io.Discard, call.Input)
	select {
	case <-sent:
	default:
		if err == nil {
			_ = call.Note(news{Event: "written"})
		}
	}
}

func (holder *Holder) send(call *wire.Call, peer *socket) error {
	for {
		room, err := call.Output.Room()
		if err == nil {
			err = peer.passOn(call.Output, room, &holder.sending)
		}
		if err != nil {
			return err
		}
	}
}
