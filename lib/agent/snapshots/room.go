package snapshots

import (
	"cmp"
	"syscall"

	"sandkeeper/agent/guard"
)

const (
	// About what a name takes of a disk.
	entryBytes = 4 << 10
	// A restore that writes less than this works on any disk that can hold it.
	checkedBytes = 4 << 20
)

// claim is for bytes that are about to be written in a folder: a small archive may hold a great deal.
// A restore may take half of the reserve, since the sandbox that it brings back may have run a little way into that.
func (b *builder) claim(in *folder, bytes int) error {
	if in == nil || !b.KeepsReserve {
		return nil
	}
	if b.unchecked += bytes; b.unchecked < checkedBytes {
		return nil
	}
	b.unchecked = 0
	var disk syscall.Statfs_t
	if syscall.Fstatfs(in.fd, &disk) != nil || disk.Type == tmpfsMagic {
		return nil
	}
	if unit := cmp.Or(disk.Frsize, disk.Bsize); int64(disk.Bavail)*unit < guard.ReserveOf(int64(disk.Blocks)*unit)/2 {
		return refusal("the disk is full, but for its reserve")
	}
	return nil
}
