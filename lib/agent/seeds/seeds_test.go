package seeds

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sandkeeper/agent/replica"
)

func treeWith(t *testing.T, content string, paths ...string) string {
	root := t.TempDir()
	for _, path := range paths {
		_ = os.MkdirAll(filepath.Dir(root+"/"+path), 0o755)
		if err := os.WriteFile(root+"/"+path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func expectFiles(t *testing.T, root string, want ...string) {
	t.Helper()
	var got []string
	_ = replica.Walk(root, replica.Strict, func(entry *replica.Entry) bool {
		if content, err := os.ReadFile(root + "/" + entry.Path); err == nil {
			got = append(got, entry.Path[2:]+"="+string(content))
		}
		return true
	})
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASeedOverwritesNothingAndEntersOnlyTheFoldersOnTheWayToAMount(t *testing.T) {
	image := treeWith(t, "image", "file", "mine/new", "new", "way/mount/new", "way/new")
	target := treeWith(t, "user", "file", "mine/own", "way/mount/own", draftName+"/half", pendingName)
	unused, err := Plant(Plan{Seeds: []Seed{{From: image, Target: target}}, Mounts: []string{target + "/way/mount"}})
	if err != nil || len(unused) > 0 {
		t.Fatal(unused, err)
	}
	expectFiles(t, target, "file=user", "mine/own=user", "new=image", "way/mount/own=user", "way/new=image")
}

func TestWhatAScanFoundIsSeededOnceAndWithoutSetuid(t *testing.T) {
	image, target := treeWith(t, "\x00\xff", "bin/tool"), treeWith(t, "", pendingName)
	_ = os.Chmod(image+"/bin/tool", os.ModeSetuid|0o750)
	found, _ := scanFolder(image, ScanRequest{MostEntries: 2, MostBytes: 2})
	plan, _ := json.Marshal(Plan{Seeds: []Seed{{Target: target, Entries: found.Entries, IsOnce: true}}})
	if err := AtStart(string(plan)); err != nil {
		t.Fatal(err)
	}
	expectFiles(t, target, "bin/tool=\x00\xff")
	if stat, _ := os.Stat(target + "/bin/tool"); stat.Mode() != 0o750 {
		t.Errorf("its mode is %v", stat.Mode())
	}
	_ = os.RemoveAll(target + "/bin")
	_ = AtStart(string(plan))
	expectFiles(t, target)
}

func TestWhatIsTooMuchOrTooOddIsLeftToAHelper(t *testing.T) {
	for _, image := range []string{treeWith(t, "", "a", "b", "c"), treeWith(t, "12", "a", "b"), treeWith(t, "", "caf\xe9")} {
		if found, exists := scanFolder(image, ScanRequest{MostEntries: 2, MostBytes: 3}); !exists || found.Entries != nil {
			t.Errorf("got %v", found)
		}
	}
}
