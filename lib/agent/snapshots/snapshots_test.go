package snapshots

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// host keeps what captures send. Nothing here holds a process still: these are the machine's.
type host struct {
	chunks map[hash][]byte
	memo   memo
}

func newHost() *host { return &host{chunks: map[hash][]byte{}, memo: memo{current: map[hash][]hash{}}} }

// capture gives the part's stream, and how many bytes of it had to be sent.
func (h *host) capture(t *testing.T, w *walk) (stream []byte, sent int) {
	var out bytes.Buffer
	c := &cutter{Context: context.Background(), sender: newSender(&out), memo: &h.memo, excuse: strict}
	for name := range h.chunks {
		c.known[name] = true
	}
	h.memo.settled = time.Now().Add(-clockTick)
	must(t, c.cutPart(w, w.Target, nil), c.out.Flush())
	for out.Len() > 0 {
		head := out.Next(5)
		payload := out.Next(int(order.Uint32(head[1:])))
		if head[0] == newChunk {
			h.chunks[sha256.Sum256(payload)], sent = payload, sent+len(payload)
		}
		for name := range slices.Chunk(payload, sha256.Size) {
			if head[0] == nextChunks {
				stream = append(stream, h.chunks[hash(name)]...)
			}
		}
	}
	return stream, sent
}

func whole(folder string) *walk { return &walk{Part: Part{"disk", folder}} }

func restoreTo(folder string, stream []byte) error {
	_, err := restore(bytes.NewReader(stream), RestoreRequest{Parts: []Part{{"disk", folder}}, Folders: []string{folder}})
	return err
}

func scratch(t *testing.T) string {
	folder := t.TempDir()
	t.Cleanup(func() {
		_ = filepath.WalkDir(folder, func(path string, each fs.DirEntry, _ error) error {
			if each.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	return folder
}

func randomBytes(random *rand.Rand, count int) []byte {
	bytes := make([]byte, count)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, random.Uint64()))).Read(bytes)
	return bytes
}

func randomName(random *rand.Rand) string {
	if random.IntN(3) == 0 {
		return []string{"a", "A", "b", "B", "-", " ", "...", "\n"}[random.IntN(8)]
	}
	name := randomBytes(random, 1+random.IntN([]int{8, 8, 254}[random.IntN(3)]))
	return "n" + strings.NewReplacer("/", "_", "\x00", "_").Replace(string(name))
}

func writeRandomFile(t *testing.T, random *rand.Rand, path string) {
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	scale := []int{1, 100, 100, 5000, 5000, 5000, 400_000, 3 << 20}[random.IntN(8)]
	if random.IntN(4) > 0 {
		_, err = file.Write(randomBytes(random, random.IntN(scale)))
		must(t, err)
		return
	}
	for range random.IntN(4) {
		_, err = file.WriteAt(randomBytes(random, 1+random.IntN(9000)), int64(random.IntN(4*scale)))
		must(t, err)
	}
	if random.IntN(2) == 0 {
		must(t, file.Truncate(int64(random.IntN(4*scale))))
	}
}

func growTree(t *testing.T, seed uint64, root string, count int) {
	random, folders, files, all := rand.New(rand.NewPCG(seed, 0)), []string{root}, []string{}, []string{root}
	for range count {
		path := folders[random.IntN(len(folders))] + "/" + randomName(random)
		if _, err := os.Lstat(path); err == nil || len(path) > 3000 {
			continue
		}
		switch kind := random.IntN(12); {
		case kind < 3:
			must(t, os.Mkdir(path, 0o700))
			folders = append(folders, path)
		case kind == 3:
			must(t, os.Symlink([]string{"/", "..", randomName(random)}[random.IntN(3)], path))
		case kind == 4 && len(files) > 0:
			must(t, os.Link(files[random.IntN(len(files))], path))
		case kind == 5:
			must(t, syscall.Mkfifo(path, 0o600))
			files = append(files, path)
		default:
			writeRandomFile(t, random, path)
			files = append(files, path)
		}
		all = append(all, path)
	}
	for _, path := range slices.Backward(all) {
		stat, err := os.Lstat(path)
		must(t, err)
		if isPrivileged() && random.IntN(2) == 0 {
			must(t, os.Lchown(path, random.IntN(70_000), random.IntN(70_000)))
		}
		parent, err := openFolder(filepath.Dir(path))
		must(t, err)
		must(t, parent.setTime(filepath.Base(path), syscall.Timespec{Sec: random.Int64N(4e9) - 1e9, Nsec: random.Int64N(1e9)}))
		if parent.release(); stat.Mode()&fs.ModeSymlink != 0 {
			continue
		}
		for range random.IntN(3) {
			_ = syscall.Setxattr(path, fmt.Sprint("user.", random.IntN(9)), randomBytes(random, random.IntN(200)), 0)
		}
		mode := uint32(random.IntN(0o10000))
		if !isPrivileged() {
			mode |= 0o500
		}
		must(t, syscall.Chmod(path, mode))
	}
}

// describe shares no code with what it checks.
func describe(t *testing.T, root string) (lines []string) {
	firstNames := map[uint64]string{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		stat, name := info.Sys().(*syscall.Stat_t), path[len(root):]
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		target, _ := os.Readlink(path)
		line := fmt.Sprintf("%q %o %d:%d %v %q %q", name, stat.Mode, stat.Uid, stat.Gid, stat.Mtim, firstNames[stat.Ino], target)
		for number := 0; number < 9 && target == ""; number++ {
			value := make([]byte, 256)
			if size, err := syscall.Getxattr(path, fmt.Sprint("user.", number), value); err == nil {
				line += fmt.Sprintf(" %d=%x", number, value[:size])
			}
		}
		if info.Mode().IsRegular() {
			contents, err := os.ReadFile(path)
			file, openErr := os.Open(path)
			must(t, err, openErr)
			defer file.Close()
			line += fmt.Sprintf(" %d %x data", stat.Nlink, sha256.Sum256(contents))
			for start, err := file.Seek(0, 3); err == nil; {
				end, _ := file.Seek(start, 4)
				line += fmt.Sprintf(" %d-%d", start, end)
				start, err = file.Seek(end, 3)
			}
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func expectSame(t *testing.T, want, got []string) {
	t.Helper()
	for index := range max(len(want), len(got)) {
		if index >= min(len(want), len(got)) || want[index] != got[index] {
			t.Fatalf("want %q\n got %q", want[index:min(index+1, len(want))], got[index:min(index+1, len(got))])
		}
	}
}

func TestRandomTreesComeBackExactlyOverOtherRandomTrees(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			from, to := scratch(t), scratch(t)
			growTree(t, seed, from, []int{20, 60, 60, 300}[seed%4])
			growTree(t, seed+1000, to, 40)
			stream, _ := newHost().capture(t, whole(from))
			must(t, restoreTo(to, stream))
			expectSame(t, describe(t, from), describe(t, to))
		})
	}
}

func TestAChangeCostsOnlyItsOwnChunks(t *testing.T) {
	from, to, h, random := scratch(t), scratch(t), newHost(), rand.New(rand.NewPCG(1, 0))
	for number := range 1000 {
		must(t, os.WriteFile(fmt.Sprint(from, "/file-", number), randomBytes(random, 20_000), 0o644))
	}
	time.Sleep(2 * clockTick)
	h.capture(t, whole(from))
	if _, sent := h.capture(t, whole(from)); sent != 0 {
		t.Fatalf("%d bytes were sent again", sent)
	}
	must(t, os.Remove(from+"/file-1"), syscall.Setxattr(from, "user.1", []byte("new"), 0))
	stream, sent := h.capture(t, whole(from))
	if sent > 2<<20 {
		t.Fatalf("%d bytes were sent", sent)
	}
	must(t, restoreTo(to, stream))
	expectSame(t, describe(t, from), describe(t, to))
}

func TestARootPartHoldsWhatDiffersFromTheImage(t *testing.T) {
	from, to := scratch(t), scratch(t)
	for _, image := range []string{from, to} {
		must(t, os.MkdirAll(image+"/usr/bin", 0o755), os.MkdirAll(image+"/opt/gone", 0o755))
		for _, name := range []string{"/usr/bin/kept", "/usr/bin/changed", "/usr/bin/removed"} {
			must(t, os.WriteFile(image+name, []byte("of the image"), 0o755), os.Chtimes(image+name, time.Time{}, time.Unix(1, 0)))
		}
	}
	time.Sleep(2 * clockTick)
	w := &walk{Part: Part{"root", from}, since: time.Now().Add(-clockTick).UnixNano()}
	must(t, os.Remove(from+"/usr/bin/removed"), os.Remove(from+"/opt/gone"), os.WriteFile(from+"/usr/bin/changed", []byte("new"), 0))
	stream, _ := newHost().capture(t, w)
	if bytes.Contains(stream, []byte("of the image")) || w.Installs != 1 {
		t.Fatalf("it counts %d installs, in %q", w.Installs, stream)
	}
	must(t, restoreTo(to, stream))
	expectSame(t, describe(t, from), describe(t, to))
}

func TestAForgedPartReachesNothingOutsideItsFolder(t *testing.T) {
	outside := scratch(t)
	must(t, os.WriteFile(outside+"/theirs", nil, 0o600))
	before := describe(t, outside)
	at := func(kind byte, depth, mode uint16, name, link string) entry {
		return entry{header: header{Kind: kind, Depth: depth, Mode: mode}, name: name, link: link}
	}
	link := at(isSymlink, 1, syscall.S_IFLNK, "link", outside)
	for _, entries := range [][]entry{
		{at(isFile, 1, 0o644, "../"+filepath.Base(outside)+"/new", "")},
		{link, at(isFile, 2, 0o644, "new", "")},
		{link, at(isMerged, 1, 0o777, "link", ""), at(isFile, 2, 0o644, "new", "")},
		{link, at(isHardLink, 1, 0o644, "twin", "link/theirs")},
		{link, at(isRemoval, 1, 0, "-", "link/theirs")},
		{at(isRemoval, 1, 0, "-", "../"+filepath.Base(outside)+"/theirs")},
	} {
		var listing []byte
		for _, each := range append([]entry{at(isFolder, 0, 0o755, ".", "")}, entries...) {
			listing = each.appendTo(listing)
		}
		_ = restoreTo(scratch(t), slices.Concat(order.AppendUint32(nil, uint32(len(listing))), listing, make([]byte, 4)))
		expectSame(t, before, describe(t, outside))
	}
}
