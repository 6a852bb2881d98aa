package shell

import (
	"regexp"
	"strings"
	"testing"
)

// The hashes are those of 0.2.0's digest(16, name).
func TestFileNamesAreThoseOfEarlierVersions(t *testing.T) {
	for name, hash := range map[string]string{
		"PATH":                 "4f131e99f468aa5b",
		"a<b>&c":               "b9af3947ce1b6a0d",
		"say\x22\x5c":          "3911a07d72d69e66",
		"\x08\x0c\x0a\x01\x7f": "239e2a81697ec7f2",
		"caf\xc3\xa9\xff":      "28419b0058785e36",
		"../a":                 "3312392eb3ccb5d6",
	} {
		if got := fileOf("v", name); got != "v."+hash {
			t.Errorf("%q is kept in %s, not v.%s", name, got, hash)
		}
	}
}

// A command can print any dump. None may crash the agent, or name a file outside the state's folder.
func FuzzDump(f *testing.F) {
	seeds := []string{
		"",
		"export A='a'\\''b'\nB='two\nlines'\nexport ../a='x'\n",
		"declare -x A=\"a\\\"b\"\ndeclare -ar B=([0]=$'\\303\\n')\ndeclare -A C\ndeclare -n D=\"A\"\ndeclare -- _sk_readonly=\" A\"\n",
		"alias ../a='b'\nalias -- /etc/passwd='c'\n",
		"declare -fx ../a\ndeclare -f b\n\x1e\n../a () \n{ \n    :\n}\ndeclare -fx ../a\nb () \n{ \n    :\n}\n",
		"A=$'\\", "A=\"\\", "A='", "A=\\", "declare -", "alias =", "declare -f a\n\x1e",
	}
	for _, before := range seeds {
		for _, after := range seeds {
			f.Add(before, after)
		}
	}
	plainName := regexp.MustCompile(`^[avf]\.[0-9a-f]{16}$`)
	f.Fuzz(func(t *testing.T, before, after string) {
		first, second := parseDump(before, before), parseDump(after, after)
		made := newChange(map[string]string{"TOKEN": "a secret value"})
		made.addVariables(first.variables, second.variables, func(string) bool { return false })
		made.addAliases(first.aliases, second.aliases)
		made.addFunctions(parseFunctions(before), parseFunctions(after))
		for name := range made.files {
			if !plainName.MatchString(name) {
				t.Errorf("it names the file %q", name)
			}
		}
		parseReading(strings.Join([]string{"", before, before, "", "logged-in", after, after, after, ""}, "\x00"))
	})
}

func FuzzQuote(f *testing.F) {
	for _, value := range awkwardValues {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if word, rest := readWord(Quote(value) + "\nnext"); word != value || rest != "\nnext" {
			t.Errorf("got %q and %q", word, rest)
		}
	})
}
