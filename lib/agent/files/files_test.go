package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func put(path, text string) error { return os.WriteFile(path, []byte(text), 0o644) }

func codeOf(err error) string {
	if failure, ok := failureOf(err).(*wire.Failure); ok {
		return failure.Code
	}
	return ""
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(bytes []byte) (int, error) { return write(bytes) }

func TestOnlyGrowthIsAllowedDuringARead(t *testing.T) {
	for text, code := range map[string]string{"old and more": "", "new and more": "changed", "o": "changed"} {
		path := t.TempDir() + "/file"
		must(t, put(path, "old"))
		from, err := openFollowing(path)
		must(t, err)
		_, err = from.send(context.Background(), writerFunc(func(bytes []byte) (int, error) { return len(bytes), put(path, text) }), 0, 3)
		if from.Close(); codeOf(err) != code {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestAWriteSweepsOnlyDraftsThatNobodyIsWriting(t *testing.T) {
	folder, ours := t.TempDir(), draftPrefix+"me-"+places.Container
	live := newDraft(folder, "me")
	defer discard(live)
	kept := []string{nameOf(live), ours + "-1-1", draftPrefix + "other-x-1-1"}
	for _, name := range append([]string{ours + "-0-" + strconv.Itoa(os.Getpid()), ours + "-1-99999999", draftPrefix + "me-earlier-1-1"}, kept...) {
		must(t, put(folder+"/"+name, ""))
	}
	must(t, replace(folder+"/file", "me", stamp{}, func(io.Writer) error { return nil }))
	if names, want := sys.Names(folder), slices.Sorted(slices.Values(append(kept, "file"))); !slices.Equal(names, want) {
		t.Errorf("%v is not %v", names, want)
	}
}

func TestMovesAndRemovalsThatWouldLoseFilesAreRefused(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/a/b", 0o755), put(root+"/file", ""), os.Symlink("file", root+"/link"))
	move := func(from, to string) error { return movePath(context.Background(), root+from, root+to, "me") }
	got := fmt.Sprintln(codeOf(move("/link", "/file")), codeOf(move("/a", "/a/b/c/d")), codeOf(move("/a/b", "/a")),
		codeOf(move("/a", "/file")), codeOf(move("/file", "/new/")), codeOf(removePath(root+"/a/..", true)), sys.Names(root))
	if got != "link-to-itself inside-itself ENOTEMPTY ENOTDIR EISDIR dots [a file link]\n" {
		t.Error(got)
	}
}

func TestAWatchTellsOfAnOverflowAndFindsTheFoldersThatItMissed(t *testing.T) {
	queued, _ := strconv.Atoi(strings.TrimSpace(sys.Text("/proc/sys/fs/inotify/max_queued_events", 32)))
	if queued == 0 || queued > 100_000 {
		t.Skip("the kernel's queue is too long to fill")
	}
	root := t.TempDir()
	must(t, put(root+"/0", ""), put(root+"/1", ""))
	var last change
	w, err := newWatcher(root, true, func(c change) { last = c })
	must(t, err)
	defer w.queue.Close()
	drain := func() change {
		for events, err := w.queue.ReadReady(); err == nil; events, err = w.queue.ReadReady() {
			must(t, w.take(events))
		}
		return last
	}
	// The kernel joins events that are the same.
	for count := range queued + 1 {
		must(t, chmod(root+"/"+strconv.Itoa(count%2), 0o600))
	}
	must(t, os.Mkdir(root+"/missed", 0o755))
	if drain().Type != "overflow" {
		t.Fatal(last)
	}
	must(t, os.Mkdir(root+"/missed/seen", 0o755))
	if drain() != (change{"created", "missed/seen", true}) {
		t.Error(last)
	}
}
