package commands

import (
	"slices"
	"syscall"
	"testing"
)

func TestADiskIsFullWithNoBlockOrNoInodeAndAQuotaALittleSooner(t *testing.T) {
	for _, each := range []struct {
		folder                     string
		blocks, freeInodes, inodes uint64
		want                       bool
	}{
		{"/", 3, 9, 9, true},
		{"/", 3000, 9, 9, false},
		{"/tmp", 3, 9, 9, false},
		{"/root", 0, 9, 9, true},
		{"/home", 9, 0, 9, true},
		{"/workspace", 9, 0, 0, false},
	} {
		disk := syscall.Statfs_t{Bavail: each.blocks, Bsize: 4096, Ffree: each.freeInodes, Files: each.inodes}
		if isFull(each.folder, disk) != each.want {
			t.Errorf("wrong for %+v", each)
		}
	}
}

func TestOnlyTheSandboxsOwnMemoryDisksAreWatched(t *testing.T) {
	got := ownMemoryDisks(`1 0 0:1 / / rw - overlay overlay rw
2 1 0:2 / /tmp rw,nosuid shared:1 - tmpfs tmpfs rw,size=1024k
3 1 0:3 /hosts/folder /workspace rw - tmpfs tmpfs rw
4 1 8:1 / /home rw - ext4 /dev/sda1 rw
5 1 0:4 / /dev/shm rw - tmpfs shm rw
`)
	if !slices.Equal(got, []string{"/tmp"}) {
		t.Errorf("got %q", got)
	}
}
