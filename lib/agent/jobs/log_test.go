package jobs

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
)

func useScratchPlaces(t *testing.T) {
	places.Run, places.OwnDisk, places.Workspace, places.Container = t.TempDir(), t.TempDir(), t.TempDir(), rand.Text()
}

func newLog(t *testing.T) *log {
	useScratchPlaces(t)
	if err := sys.MakeFolder(record("job").path("")); err != nil {
		t.Fatal(err)
	}
	kept := openLog("job")
	t.Cleanup(kept.close)
	return kept
}

// fill adds this many pieces of 100 kB, all different, to what was written before.
func fill(kept *log, written string, pieces int) string {
	for range pieces {
		piece := strings.Repeat(fmt.Sprintf("%9d\n", len(written)), 10_000)
		kept.add([]byte(piece))
		written += piece
	}
	return written
}

func expectTail(t *testing.T, id record, written string) (start int64) {
	t.Helper()
	text, start := id.readLog(0)
	if text != written[start:] || len(text) < min(len(written), segmentBytes) {
		t.Fatalf("of %d bytes it has %d, from %d", len(written), len(text), start)
	}
	return start
}

func TestALogKeepsItsTailInTwoFiles(t *testing.T) {
	kept, written := newLog(t), ""
	for range 30 {
		written = fill(kept, written, 1)
		expectTail(t, kept.id, written)
		if starts := kept.id.segmentStarts(); len(starts) > 2 {
			t.Fatalf("it has files from %v", starts)
		}
	}
	if start := expectTail(t, kept.id, written); start != 1_800_000 {
		t.Errorf("it starts at %d", start)
	}
}

func TestALogIsReadFromAnyOffset(t *testing.T) {
	kept := newLog(t)
	written := fill(kept, "", 15)
	for offset, want := range map[int64]int64{0: 600_000, 600_001: 600_001, 1_199_999: 1_199_999, 1_200_000: 1_200_000, 1_500_000: 1_500_000, 9e6: 9e6} {
		if text, start := kept.id.readLog(offset); start != want || text != written[min(want, int64(len(written))):] {
			t.Errorf("from %d it gave %d bytes that start at %d", offset, len(text), start)
		}
	}
}

func TestTheNextAgentGoesOnWithALog(t *testing.T) {
	first := newLog(t)
	written := fill(first, "", 8)
	first.close()
	second := openLog(first.id)
	defer second.close()
	expectTail(t, first.id, fill(second, written, 8))
}

func TestADeletedLogIsWrittenAgain(t *testing.T) {
	kept := newLog(t)
	written := fill(kept, "", 8)
	sys.Remove(jobsFolder())
	written = fill(kept, written, 1)
	kept.restore()
	if start := expectTail(t, kept.id, fill(kept, written, 1)); start != 0 {
		t.Errorf("it starts at %d", start)
	}
}
