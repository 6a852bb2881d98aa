package commands

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

const (
	// The waits are bounded, since a server that has read its script from a pipe looks just like a slow filter.
	hiddenFilterTime = time.Second
	ownFilterTime    = 30 * time.Second

	forkedWithoutExec = 0x40
	// What was started with `&` ignores these, and is meant to stay.
	backgroundSignals = 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGQUIT-1)
)

type pipeID struct{ device, inode uint64 }

func pipeAt(path string) (pipeID, bool) {
	stat, ok := sys.Stat(path)
	return pipeID{stat.Dev, stat.Ino}, ok && stat.Mode&syscall.S_IFMT == syscall.S_IFIFO
}

func hasOpen(pid int, descriptors []string, pipes ...pipeID) bool {
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		pipe, isPipe := pipeAt(proc.Path(pid, "fd/"+descriptor))
		return isPipe && slices.Contains(pipes, pipe)
	})
}

func isBusy(process proc.Process) bool { return process.State == 'R' || process.State == 'D' }

// awaitFilters: a command's last output may still be inside a filter, such as the tee of `exec > >(tee log)`, when its
// shell ends.
func (command *piped) awaitFilters(ctx context.Context, text string) {
	isHeld := func() bool { return command.output.HasWriters() || command.errors.HasWriters() }
	if !isHeld() {
		return
	}
	limit := hiddenFilterTime
	if strings.Contains(text, ">(") {
		limit = ownFilterTime
	}
	var outputs []pipeID
	for _, output := range []*sys.File{command.output, command.errors} {
		pipe, _ := pipeAt("/proc/self/fd/" + strconv.Itoa(output.Fd))
		outputs = append(outputs, pipe)
	}
	family, began := command.Family(), time.Now()
	isPending := func() bool {
		isFiltering, isUnsettled := lookForFilters(family.Living(), outputs)
		return isUnsettled && time.Since(began) < hiddenFilterTime || isFiltering && time.Since(began) < limit
	}
	// Twice, as output may pass from one filter to the next between the looks at them.
	for ctx.Err() == nil && isHeld() && (isPending() || isPending()) {
		time.Sleep(min(time.Millisecond+time.Since(began)/4, 50*time.Millisecond))
	}
}

// lookForFilters says whether one is going to end and still writes to the outputs, and whether it is too early to tell.
func lookForFilters(processes []proc.Process, outputs []pipeID) (isFiltering, isUnsettled bool) {
	writesOutput := func(process proc.Process) bool { return hasOpen(process.Pid, []string{"1", "2"}, outputs...) }
	slices.SortFunc(processes, func(a, b proc.Process) int { return int(int64(a.Started) - int64(b.Started)) })
	var filters, lasting []proc.Process
	isFilter := map[int]bool{}
	for _, process := range processes {
		_, readsPipe := pipeAt(proc.Path(process.Pid, "fd/0"))
		if readsPipe && process.IgnoredSignals&backgroundSignals != backgroundSignals || isFilter[process.Parent] {
			isFilter[process.Pid], filters = true, append(filters, process)
			continue
		}
		lasting = append(lasting, process)
		// Forked a moment ago, with no exec yet: it may be about to become a filter.
		isUnsettled = isUnsettled || process.Flags&forkedWithoutExec != 0 && process.Ticks < 2 && isBusy(process) && writesOutput(process)
	}
	// A filter that a lasting process feeds never ends, and only has to catch up.
	for ; len(lasting) > 0 && len(filters) > 0; lasting = lasting[1:] {
		feeder := lasting[0]
		descriptors := slices.DeleteFunc(sys.Names(proc.Path(feeder.Pid, "fd")), func(name string) bool { return name == "0" })
		filters = slices.DeleteFunc(filters, func(filter proc.Process) bool {
			input, _ := pipeAt(proc.Path(filter.Pid, "fd/0"))
			isFed := hasOpen(feeder.Pid, descriptors, input)
			if isFed {
				lasting, isUnsettled = append(lasting, filter), isUnsettled || isBusy(filter)
			}
			return isFed
		})
	}
	return slices.ContainsFunc(filters, writesOutput), isUnsettled
}
