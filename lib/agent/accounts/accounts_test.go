package accounts

import (
	"reflect"
	"strings"
	"testing"
)

func TestSudoTakesTheUsualSpellings(t *testing.T) {
	for line, want := range map[string]sudoOrder{
		"ls -u x":                     {user: "root", words: []string{"ls", "-u", "x"}},
		"-nHu web A=b=c ./x y=z":      {user: "web", variables: []string{"A=b=c"}, words: []string{"./x", "y=z"}},
		"-uweb -p no -- -x":           {user: "web", words: []string{"-x"}},
		"--user=web --preserve-env=A": {user: "web", words: []string{}},
		"-iu web":                     {user: "web", isShell: true, isLogin: true, words: []string{}},
	} {
		if got, err := parseSudo(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
	for _, line := range []string{"-u", "-g web ls", "-", "--chroot=/ ls"} {
		if _, err := parseSudo(strings.Fields(line)); err == nil {
			t.Errorf("%s was taken", line)
		}
	}
}

func TestAUserHasItsGroupsAndABrokenEntryIsNotRoot(t *testing.T) {
	users := [][]string{{"web", "x", "33", "34", "", "/var/www"}, {"broken", "x", "", "", "", "/"}}
	groups := [][]string{{"ssl", "x", "99", "db,web"}, {"other", "x", "98", "webmaster"}}
	if got, _ := find("web", users, groups); !reflect.DeepEqual(got, Account{"web", "/var/www", 33, 34, []int{34, 99}}) {
		t.Errorf("got %+v", got)
	}
	if got, err := find("broken", users, groups); err == nil {
		t.Errorf("got %+v", got)
	}
	if got, err := find("root", nil, nil); err != nil || got.UID != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}
