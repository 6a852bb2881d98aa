package snapshots

import (
	"cmp"
	"errors"
	"io/fs"
	"strconv"
	"sync"
	"time"

	"sandkeeper/agent/places"
	"sandkeeper/agent/still"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// An engine's exec can start a process while the rest are held still. Then what it has changed is read again.
const mostPasses = 4

// CaptureRequest comes with the hashes of Known chunks as its input.
type CaptureRequest struct {
	Parts []Part
	// CreatedAt is when the container was, in milliseconds since the epoch.
	CreatedAt int64
	Known     int
}

var (
	// One capture or restore runs at a time.
	working    sync.Mutex
	remembered memo
	captures   int
)

// begin takes the turn, and a thread for calls that block.
func begin(call *wire.Call) (end func(), err error) {
	if places.HostMark != "" || places.Container == "" {
		return nil, refusal("its files and processes are the host's")
	}
	working.Lock()
	giveBack, err := sys.Borrow(call)
	if err != nil {
		working.Unlock()
		return nil, err
	}
	return func() {
		giveBack()
		working.Unlock()
	}, nil
}

// Capture reads all that has changed while the sandbox runs. It then holds it still, to read what has changed since.
func Capture(call *wire.Call, request CaptureRequest) (any, error) {
	end, err := begin(call)
	if err != nil {
		return nil, err
	}
	defer end()
	captures++
	remembered = memo{earlier: remembered.current, current: map[hash][]hash{}}
	defer func() { remembered = memo{current: remembered.current} }()
	c := &cutter{Context: call, sender: newSender(call.Output), memo: &remembered, excuse: lenient}
	if err := c.readKnown(call.Input, request.Known); err != nil {
		return nil, err
	}
	// So that what has just been written can be remembered.
	time.Sleep(clockTick)
	if _, err := c.pass(request, false); err != nil {
		return nil, err
	}
	c.excuse = strict
	parts, err := c.passWhileStill(request)
	if err != nil {
		return nil, err
	}
	return map[string]any{"parts": parts}, c.out.Flush()
}

// Rights says whether this server can read and write every file.
func Rights(*wire.Call, struct{}) (any, error) {
	return map[string]bool{"areFull": isPrivileged()}, nil
}

func strict(err error) error { return err }

// While the sandbox runs, any file may go or shrink.
func lenient(err error) error {
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) {
		return nil
	}
	return err
}

func (c *cutter) passWhileStill(request CaptureRequest) (parts []totals, err error) {
	hold := still.Begin()
	defer hold.End()
	for range mostPasses {
		parts, err = c.pass(request, true)
		// The agent itself may be in the middle of an upload.
		if isRace := errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged); !hold.Tighten() && !isRace {
			return parts, err
		}
	}
	return nil, cmp.Or(err, refusal("its processes would not hold still"))
}

func (c *cutter) pass(request CaptureRequest, isStill bool) (parts []totals, err error) {
	mounts, err := mountPoints()
	if err = cmp.Or(err, c.record(beginPass, nil)); err != nil {
		return nil, err
	}
	c.memo.beginPass(isStill)
	for _, part := range request.Parts {
		w := &walk{Part: part, mounts: mounts, since: request.CreatedAt * 1e6}
		from := part.Target
		if part.Kind == "own" {
			from = ownFolder()
		}
		if err := c.cutPart(w, from, nil); err != nil {
			return nil, err
		}
		parts = append(parts, w.totals)
	}
	return parts, nil
}

// cutPart lists `removed` before all else that is in the part.
func (c *cutter) cutPart(w *walk, from string, removed []string) (err error) {
	if w.top, err = openFolder(from); err != nil {
		return err
	}
	defer w.top.release()
	defer c.dropGroup()
	// A write through a mapping never sets a time on a tmpfs, so what is remembered of one lasts only for this capture.
	if c.realm = from; w.top.isOn(tmpfsMagic) {
		c.realm += strconv.Itoa(captures)
	}
	w.excuse, w.visit = c.excuse, func(each *found) error {
		err := c.add(each)
		for ; len(removed) > 0 && err == nil; removed = removed[1:] {
			err = c.add(&found{in: w.top, entry: entry{header: header{Kind: isRemoval, Depth: 1}, name: "-", link: removed[0]}})
		}
		return err
	}
	if err := cmp.Or(c.record(beginPart, nil), w.run()); err != nil {
		return err
	}
	return c.endPart()
}
