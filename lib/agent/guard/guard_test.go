package guard

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"sandkeeper/agent/proc"
)

func TestMountsAreReadWithTheirEscapesAndWithoutThoseCovered(t *testing.T) {
	mounts := parseMounts("1 0 0:1 / /a\\040b rw - tmpfs tmpfs rw\n2 0 8:1 /x /a\\040b ro,nosuid shared:1 - ext4 /dev/sda1 rw\nnonsense\n")
	if want := []mount{{device: "8:1", root: "/x", target: "/a b", kind: "ext4"}}; !slices.Equal(mounts, want) {
		t.Fatalf("got %v", mounts)
	}
}

func TestAFileCountsOnceAndForWhatItHolds(t *testing.T) {
	folder := t.TempDir()
	at := func(name string) string { return filepath.Join(folder, name) }
	for _, err := range []error{
		os.WriteFile(at("file"), make([]byte, mebibyte), 0o644), os.Link(at("file"), at("link")), os.Symlink("/usr", at("out")),
		os.WriteFile(at("sparse"), nil, 0o644), os.Truncate(at("sparse"), 1<<30),
		os.Mkdir(at("mount"), 0o755), os.WriteFile(at("mount/file"), make([]byte, mebibyte), 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	found := &usage{linked: map[[2]uint64]bool{}}
	found.addFolder(&ownFolders{elsewhere: map[string]bool{at("mount"): true}}, folder, time.Time{})
	if found.all/mebibyte != 1 {
		t.Fatalf("got %d bytes", found.all)
	}
}

func TestTheFirstWalkForgivesOnlyWhatIsOlderThanTheQuota(t *testing.T) {
	folder := t.TempDir()
	write := func(name string, bytes int) {
		if err := os.WriteFile(filepath.Join(folder, name), make([]byte, bytes), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("old", 3*mebibyte)
	time.Sleep(3 * clockTick)
	q := newQuota(nil, Settings{DiskMb: 1})
	write("new", 8*mebibyte)
	q.walkFirst(&ownFolders{mounts: []string{folder}, isLayered: true, createdAt: time.Now().Add(time.Hour)})
	if q.used/mebibyte != 3 || q.ceiling/mebibyte != 4 || q.moved/mebibyte != 8 {
		t.Fatalf("got %+v", q)
	}
}

func surveyOf(written map[int]int64) *survey {
	made := &survey{tallies: map[proc.Token]tally{}, knowsDisks: true}
	for pid, bytes := range written {
		made.processes = append(made.processes, proc.Process{Token: proc.Token{Pid: pid}})
		made.tallies[proc.Token{Pid: pid}] = tally{toDisk: bytes}
	}
	return made
}

func TestOnlyTheHeavyWritersOfLateAreBlamed(t *testing.T) {
	earlier := surveyOf(map[int]int64{1: 0, 10: 1 << 40, 11: 0})
	now := surveyOf(map[int]int64{1: 0, 10: 1<<40 + 4096, 11: 0, 12: 50 * mebibyte})
	if writers := writersOf(mebibyte, now, earlier, now.diskWrites); len(writers) != 1 || writers[0].Pid != 12 {
		t.Fatalf("got %v", writers)
	}
	// The writer has ended, and its count has passed to the init.
	now = surveyOf(map[int]int64{1: 50 * mebibyte, 10: 1<<40 + 4096, 11: 0})
	if writers := writersOf(mebibyte, now, earlier, now.diskWrites); len(writers) != 0 {
		t.Fatalf("got %v", writers)
	}
}

func TestAnIdleSandboxIsHardlyLookedAtHoweverTightItsLimits(t *testing.T) {
	w := &watcher{earlier: surveyOf(map[int]int64{1: 0}), busyAt: time.Now()}
	if w.earlier.at = time.Now(); w.leastPause() != idlePause {
		t.Fatalf("got %v", w.leastPause())
	}
	if w.stirredAt = w.earlier.at.Add(time.Millisecond); w.leastPause() != shortestPause {
		t.Fatalf("got %v", w.leastPause())
	}
}

func TestTheNextLookComesBeforeThreeWritersToThePageCacheReachALimit(t *testing.T) {
	const room, bytesPerSecond = 10 << 30, 3 * 4.5e9
	for limit, w := range map[string]*watcher{
		"reserve":  {disks: []*disk{{reserve: mostReserve, free: mostReserve + room}}},
		"diskMb":   {quota: &quota{ceiling: room}},
		"memoryMb": {memory: &memoryLimit{room: room}},
	} {
		if pause := w.safePause(); pause.Seconds()*bytesPerSecond > room {
			t.Errorf("%s: got %v", limit, pause)
		}
	}
}

func TestACountOfFilesGivesUpBeforeTheDiskIsFull(t *testing.T) {
	folder := t.TempDir()
	for number := range 1100 {
		if err := os.WriteFile(filepath.Join(folder, strconv.Itoa(number)), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	free, _, _ := spaceOn(folder)
	for freeBefore, want := range map[int64]bool{free: false, 4*free + mostSlack: true} {
		onDisk := &disk{path: folder, folders: []string{folder}, free: freeBefore}
		if _, isOutrun := onDisk.countFiles(&ownFolders{}); isOutrun != want {
			t.Fatalf("got %v with %d of %d bytes left", isOutrun, free, freeBefore)
		}
	}
}
