package snapshots

import (
	"fmt"
	"maps"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sandkeeper/agent/replica"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe has all that a copy must keep, and which paths are one file.
func describe(t *testing.T, root string) string {
	t.Helper()
	entries, err := listAll(root)
	must(t, err)
	text, firstNames := "", map[uint64]string{}
	for _, entry := range entries {
		if firstNames[entry.Ino] == "" {
			firstNames[entry.Ino] = entry.Path
		}
		content, _ := os.Readlink(root + "/" + entry.Path)
		if entry.Is(syscall.S_IFREG) {
			bytes, err := os.ReadFile(root + "/" + entry.Path)
			must(t, err)
			content = string(bytes)
		}
		text += fmt.Sprintf("%q %o %v %q %q\n", entry.Path, entry.Mode, entry.Mtim, content, firstNames[entry.Ino])
	}
	return text
}

// Many of these changes fail, which is as good as any other.
func changeAtRandom(random *rand.Rand, root string) {
	path := func() string {
		names := []string{"a", "b", "-c d", "e\n'*\xe9"}
		return filepath.Join(root, names[random.Intn(4)], []string{"", names[random.Intn(4)]}[random.Intn(2)])
	}
	for range 20 {
		switch one, other, number := path(), path(), random.Intn(99); random.Intn(8) {
		case 0, 1:
			_ = os.WriteFile(one, fmt.Append(nil, number), 0o644)
		case 2:
			_ = os.MkdirAll(one, 0o755)
		case 3:
			_ = os.RemoveAll(one)
		case 4:
			_ = os.Link(one, other)
		case 5:
			_ = os.Symlink(fmt.Sprint("gone/", number), one)
		case 6:
			_ = os.Rename(one, other)
		case 7:
			_ = os.Chmod(one, os.FileMode(0o700+number%8*8))
		}
	}
}

func take(t *testing.T, part Part, to, base, listing string) (index string, total sizes) {
	t.Helper()
	live, err := viewOf("/proc/self", part)
	must(t, err)
	must(t, store(live, to, twinsOf(live, part, base, listing), &total))
	time.Sleep(clockTick)
	return listingOf(live.entries, nil), total
}

func TestAfterAnyChangesEachSnapshotIsAsTheTreeWasAndCanBePutBack(t *testing.T) {
	for seed := range int64(60) {
		random, folder := rand.New(rand.NewSource(seed)), t.TempDir()
		part := Part{Name: "first", Kind: []string{"volume", "memory"}[seed%2], Target: t.TempDir()}
		changeAtRandom(random, part.Target)
		early := describe(t, part.Target)
		listing, _ := take(t, part, folder+"/first", "", "")
		changeAtRandom(random, part.Target)
		late := describe(t, part.Target)
		take(t, part, folder+"/second", folder+"/first", listing)
		must(t, ApplyRequest{Tree: folder}.apply("/proc/self", part, nil, texts{}))
		got := []string{describe(t, folder+"/first"), describe(t, folder+"/second"), describe(t, part.Target)}
		if want := []string{early, late, early}; !slices.Equal(got, want) {
			t.Fatalf("seed %d:\ngot\n%s\nwant\n%s", seed, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestHolesAndAttributesAreKept(t *testing.T) {
	part, to := Part{Kind: "volume", Target: t.TempDir()}, t.TempDir()
	file, err := os.Create(part.Target + "/sparse")
	must(t, err)
	_, err = file.WriteAt([]byte("middle"), 4<<20)
	must(t, err)
	must(t, file.Truncate(8<<20))
	must(t, file.Close())
	hasAttributes := syscall.Setxattr(file.Name(), "user.note", []byte("kept"), 0) == nil
	take(t, part, to, "", "")
	var stat syscall.Stat_t
	must(t, syscall.Stat(to+"/sparse", &stat))
	if !haveSameContents(file.Name(), to+"/sparse") || stat.Blocks*512 > 3<<20 {
		t.Errorf("the copy differs, or is not sparse: %d blocks", stat.Blocks)
	}
	value := make([]byte, 4)
	if _, err := syscall.Getxattr(to+"/sparse", "user.note", value); hasAttributes && string(value) != "kept" {
		t.Errorf("the attribute is lost: %v", err)
	}
}

func TestAnIndexThatStatPrintedIsUnderstood(t *testing.T) {
	time := syscall.Timespec{Sec: 1_000_000_000, Nsec: 1200}
	entry := &replica.Entry{Path: "./a b", Stat_t: syscall.Stat_t{Ino: 7, Nlink: 1, Blocks: 8, Mode: 0o100644, Uid: 33, Gid: 34, Size: 5, Mtim: time, Ctim: time}}
	const printed = "7 1 8 81a4 33 34 5 1000000000 2001-09-09 01:46:40.000001200 +0000 ./a b//\n"
	entries := []*replica.Entry{entry}
	if listing := listingOf(entries, nil); listing != printed || !unchangedSince(printed)(entry) {
		t.Errorf("got %q", listing)
	}
	if unchangedSince(listingOf(entries, map[string]bool{"7": true}))(entry) {
		t.Error("a mapped file counts as unchanged")
	}
}

func TestMountPointsAreUnescaped(t *testing.T) {
	if got := unescape(`/a\040b\134040`); got != `/a b\040` {
		t.Errorf("got %q", got)
	}
}

func TestTextsTravelAsBytes(t *testing.T) {
	var stream strings.Builder
	sent := texts{"root": "./\xe9//\n", removedName: ""}
	must(t, sent.send(&stream))
	if got, _ := readTexts(strings.NewReader(stream.String())); !maps.Equal(got, sent) {
		t.Errorf("got %q", got)
	}
}
