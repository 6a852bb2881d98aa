package project

import (
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
	"sandkeeper/agent/wire/wiretest"
)

type copyOf struct {
	*wiretest.Host
	work, folder string
}

func TestMain(m *testing.M) {
	sys.StartWorkers(func(int) bool { return true })
	os.Exit(m.Run())
}

func (c copyOf) call(name, input string) *wiretest.Call {
	call := c.Begin(name, map[string]string{"path": c.work, "to": c.folder, "start": "/"})
	if input != "" {
		call.Write(input)
	}
	call.End()
	return call
}

func file(path, side, text string) string {
	return string(entry{mode: plainMode, size: int64(len(text)), path: path, note: side}.appendTo(nil)) + text
}

func newCopy(t *testing.T) copyOf {
	c := copyOf{wiretest.Connect(t, wire.Handlers{"write": Write, "scan": Scan}), t.TempDir(), t.TempDir()}
	c.call("write", file("/a", inBoth, "one")+file("/d/b", inBoth, "two")).Result(nil)
	return c
}

func (c copyOf) expectChanges(t *testing.T, wanted map[string]string) {
	t.Helper()
	found := map[string]string{}
	err := eachEntry(strings.NewReader(c.call("scan", "").Result(nil).Output), func(e entry) error {
		found[e.path] = e.note
		return nil
	})
	if err != nil || !maps.Equal(found, wanted) {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestAnEditThatKeepsTheSizeAndTheTimeIsSeen(t *testing.T) {
	c := newCopy(t)
	time.Sleep(50 * time.Millisecond)
	c.expectChanges(t, nil)
	before, _ := os.Stat(c.work + "/a")
	_ = os.WriteFile(c.work+"/a", []byte("eno"), 0o644)
	_ = os.Chtimes(c.work+"/a", before.ModTime(), before.ModTime())
	_ = os.WriteFile(c.work+"/d/b", []byte("two"), 0o644)
	c.expectChanges(t, map[string]string{"/a": inBoth})
}

func TestAWriteThatIsCutShortLeavesTheFileAndTheBaseline(t *testing.T) {
	c := newCopy(t)
	input := file("/d/b", inBase, "other") + file("/a", inBoth, "longer")
	if heard := c.call("write", input[:len(input)-1]).Until(func(heard wiretest.Heard) bool { return heard.IsOver }); heard.Failure == nil {
		t.Error("it succeeded")
	}
	c.expectChanges(t, nil)
}
