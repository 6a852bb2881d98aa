package commands

import (
	"sync"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/shell"
	"sandkeeper/agent/still"
)

// Long enough for a shell to see the end of its input.
const dismissalTime = 100 * time.Millisecond

// Holder is what one connection runs.
type Holder struct {
	mutex sync.Mutex
	// id is the same over the connections of one link.
	id string
	// The next command's shell, started ahead: that is most of a command's time.
	spare    *piped
	isClosed bool
	live     map[string]*piped
}

// NewHolder needs Name before it runs anything.
func NewHolder() *Holder { return &Holder{live: map[string]*piped{}} }

// Name takes letters and digits.
func (holder *Holder) Name(id string) {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	holder.id = id
}

func (holder *Holder) name() string {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	return holder.id
}

// takeSpare gives nil if there is none that fits.
func (holder *Holder) takeSpare(request shell.Request) *piped {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	spare := holder.spare
	holder.spare = nil
	if spare != nil && !spare.Fits(request) {
		spare.abandon()
		return nil
	}
	if spare != nil && still.IsFrozen() {
		_ = proc.Signal(spare.Pid, syscall.SIGCONT)
	}
	return spare
}

// StartAhead bets that the next request is like this one.
func (holder *Holder) StartAhead(like shell.Request) {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	like.Command, like.Saves = "", true
	if holder.isClosed || holder.spare != nil && holder.spare.Fits(like) {
		return
	}
	if holder.spare != nil {
		holder.spare.abandon()
	}
	holder.spare, _ = startPiped(like, holder.id)
}

// Close ends the spare, which a keeper would take for the user's work.
func (holder *Holder) Close() {
	holder.mutex.Lock()
	defer holder.mutex.Unlock()
	holder.isClosed = true
	if holder.spare == nil {
		return
	}
	holder.spare.abandon()
	select {
	case <-holder.spare.Done:
	case <-time.After(dismissalTime):
		go holder.spare.Family().End(0)
	}
	holder.spare = nil
}
