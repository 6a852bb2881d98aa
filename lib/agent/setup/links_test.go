package setup

import (
	"os"
	"testing"
)

func TestALinkThatAnotherUserCouldHaveMadeIsNotFollowed(t *testing.T) {
	folder := t.TempDir()
	for _, err := range []error{
		os.MkdirAll(folder+"/secret/inner", 0o700), os.Mkdir(folder+"/open", 0o755), os.Chmod(folder+"/open", 0o777),
		os.Symlink(folder+"/secret", folder+"/open/link"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{"/open/link", "/open/link/inner", "/open/link/made", "/open/real"} {
		addMode(folder+path, true, 0o777)
	}
	for path, want := range map[string]os.FileMode{"/secret": 0o700, "/secret/inner": 0o700, "/open/real": 0o777} {
		if info, err := os.Stat(folder + path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v", path, info, err)
		}
	}
	if _, err := os.Stat(folder + "/secret/made"); err == nil {
		t.Error("a folder was made behind the link")
	}
}
