package shell

import (
	"crypto/rand"
	"fmt"
	"io"
	seeded "math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandkeeper/agent/places"
	"sandkeeper/agent/proc"
	"sandkeeper/agent/sys"
)

var awkwardValues = []string{
	"", " ", "'", "''", `"`, `\`, `\\'`, "$HOME `id` $(id) !!", "$'a'", "*", "~", "a\n", "\n\n", "\t\r\x1b[0m", "\x01\x7f\x1e",
	"é世界", "\xff\xc3", "\\101\x017", "x'\nexport FORGED='1", "x\"\ndeclare -x FORGED=\"1", "(a b)",
}

func useScratchPlaces(t *testing.T) {
	places.Run, places.OwnDisk, places.Workspace = t.TempDir(), t.TempDir(), t.TempDir()
}

// inEachShell has Program find each of them under bash's name.
func inEachShell(t *testing.T, test func(t *testing.T, isBash bool)) {
	proc.WatchChildren()
	for name, program := range map[string]string{
		"bash": "env LC_ALL=C bash", "bash in UTF-8": "env LC_ALL=C.UTF-8 bash", "dash": "dash", "ash": "busybox ash",
	} {
		t.Run(name, func(t *testing.T) {
			useScratchPlaces(t)
			folder := t.TempDir()
			script := "#!/bin/sh\nPATH=/usr/bin:/bin exec " + program + ` "$@"` + "\n"
			if err := os.WriteFile(folder+"/bash", []byte(script), 0o755); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", folder)
			test(t, strings.HasPrefix(name, "bash"))
		})
	}
}

func run(t *testing.T, command string, forwarded map[string]string) (string, Saving) {
	t.Helper()
	request := Request{Command: command, Start: "/workspace", Shell: "main", Saves: true, Forwarded: forwarded}
	output, outputEnd, err := sys.PipeFrom()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	shell, err := Start(request, rand.Text(), Streams{Input: outputEnd, Output: outputEnd, Errors: outputEnd})
	_ = syscall.Close(outputEnd)
	if err != nil {
		t.Fatal(err)
	}
	defer shell.Close()
	if _, err := shell.Begin(t.Context(), request, true); err != nil {
		t.Fatal(err)
	}
	printed, _ := io.ReadAll(output)
	return string(printed), shell.Save(request, shell.AwaitEnd(t.Context()))
}

func expectPrinted(t *testing.T, command, want string, forwarded map[string]string) {
	t.Helper()
	if got, _ := run(t, command, forwarded); got != want {
		t.Errorf("%s printed %q, want %q", command, got, want)
	}
}

func TestAnyValueCarriesOverExactly(t *testing.T) {
	values, random := slices.Clone(awkwardValues), seeded.New(seeded.NewPCG(1, 2))
	for code := 1; code < 256; code++ {
		mixed := awkwardValues[random.IntN(len(awkwardValues))] + string([]byte{byte(code)})
		values = append(values, mixed+awkwardValues[random.IntN(len(awkwardValues))])
	}
	var setting, printing strings.Builder
	for index, value := range values {
		fmt.Fprintf(&setting, "export E%d=%s; P%[1]d=%[2]s\n", index, Quote(value))
		fmt.Fprintf(&printing, `printf '%%s\000' "${E%d-unset}" "${P%[1]d-unset}";`, index)
	}
	inEachShell(t, func(t *testing.T, _ bool) {
		expectPrinted(t, setting.String(), "", nil)
		printed, _ := run(t, printing.String(), nil)
		got := strings.Split(printed, "\x00")
		if len(got) != 2*len(values)+1 {
			t.Fatalf("it printed %q", printed)
		}
		for index, value := range values {
			if got[2*index] != value || got[2*index+1] != value {
				t.Errorf("%q came back as %q", value, got[2*index:2*index+2])
			}
		}
		expectPrinted(t, `echo "${FORGED-none}"; env | grep -c '^[EP]0='`, "none\n1\n", nil)
	})
}

func TestTheDirectoryAndAnUnsetCarryOver(t *testing.T) {
	inEachShell(t, func(t *testing.T, _ bool) {
		expectPrinted(t, "mkdir \"it's\nhere\"; cd it*; A=1", "", nil)
		expectPrinted(t, "unset A; pwd", places.Workspace+"/it's\nhere\n", nil)
		expectPrinted(t, `echo "${A-unset}"`, "unset\n", nil)
	})
}

func TestBashKeepsFunctionsAliasesAndArrays(t *testing.T) {
	inEachShell(t, func(t *testing.T, isBash bool) {
		if !isBash {
			return
		}
		expectPrinted(t, `f() { echo "f $1"; }; export -f f; alias a='echo "it'\''s"'; L=(x $'y\nz'); declare -A M=([k k]=v)`, "", nil)
		expectPrinted(t, `a; bash -c 'f 1'; echo "${L[1]}" "${M[k k]}"`, "it's\nf 1\ny\nz v\n", nil)
	})
}

func TestAForwardedValueIsNeverStored(t *testing.T) {
	inEachShell(t, func(t *testing.T, _ bool) {
		expectPrinted(t, `HEADER="Bearer $TOKEN"`, "", map[string]string{"TOKEN": "the-first-secret"})
		expectPrinted(t, "grep -r first-secret "+places.OwnDisk+`; echo "$HEADER"`, "Bearer the-second-secret\n", map[string]string{"TOKEN": "the-second-secret"})
	})
}

func TestAVariableThatNoProgramCouldTakeIsDroppedByName(t *testing.T) {
	inEachShell(t, func(t *testing.T, _ bool) {
		_, saving := run(t, "SMALL=1; export LARGE="+strings.Repeat("x", maxVariableBytes+1), nil)
		if !slices.Equal(saving.Dropped, []string{"LARGE"}) {
			t.Errorf("got %+v", saving)
		}
		expectPrinted(t, `echo "$SMALL ${LARGE-unset}"`, "1 unset\n", nil)
	})
}
