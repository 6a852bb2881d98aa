package shell

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

const (
	// The kernel refuses to start a program with a longer variable, or with much more of them in all.
	maxVariableBytes    = 120 << 10
	maxEnvironmentBytes = 1 << 20
	// A shorter value turns up by chance.
	minSecretBytes = 8

	runnerNeeds = "builtin command declare eval exec exit export local return set trap unset "
)

var (
	shellOwned = strings.Fields(`_ PWD SHLVL SHELLOPTS PPID UID EUID LINENO OPTIND IFS TMOUT FUNCNEST RANDOM SRANDOM SECONDS
		EPOCHSECONDS EPOCHREALTIME FUNCNAME PIPESTATUS HISTCMD DIRSTACK GROUPS COMP_WORDBREAKS BASH BASHOPTS BASHPID
		BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND BASH_EXECUTION_STRING BASH_LINENO
		BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL BASH_TRAPSIG BASH_VERSINFO BASH_VERSION`)
	// Unless exported, these are shell options by another name, and options don't carry over.
	optionVariables = strings.Fields("POSIXLY_CORRECT GLOBIGNORE BASH_COMPAT BASH_XTRACEFD")
	// runner.sh can't work with these replaced.
	reservedFunctions = strings.Fields(runnerNeeds)
	reservedAliases   = strings.Fields(runnerNeeds + "case esac in if then elif else fi for while until do done { } ! : [")
)

func isAmong(names []string, name string) bool {
	return strings.HasPrefix(name, "_sk_") || strings.HasPrefix(name, "_SANDKEEPER_") || slices.Contains(names, name)
}

// change is how one state of a shell differs from an earlier one.
type change struct {
	// By name: the shell code that each must hold.
	files map[string]string
	// What can't carry over: a variable that is too large, or a function or array that holds a forwarded value.
	dropped []string
	secrets []secret
}

type secret struct{ name, value string }

func newChange(forwarded map[string]string) *change {
	made := &change{files: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(forwarded)) {
		if len(forwarded[name]) >= minSecretBytes {
			made.secrets = append(made.secrets, secret{name, forwarded[name]})
		}
	}
	return made
}

// fileOf is part of the stored format: the hash is of a JSON array of the name, with each byte as a character.
func fileOf(kind, name string) string {
	letters := make([]rune, len(name))
	for index := range letters {
		letters[index] = rune(name[index])
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode([]string{string(letters)})
	hash := sha256.Sum256(bytes.TrimSpace(text.Bytes()))
	return kind + "." + hex.EncodeToString(hash[:8])
}

// differing gives the names whose value has changed, come or gone.
func differing[Value comparable](before, after map[string]Value) (names []string) {
	for name, value := range after {
		if earlier, was := before[name]; !was || earlier != value {
			names = append(names, name)
		}
	}
	for name := range before {
		if _, is := after[name]; !is {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// A copy of a forwarded value is stored as a reference to its variable, so the value stays out of the sandbox's files.
func quoteAround(value string, secrets []secret) string {
	if len(secrets) == 0 {
		return Quote(value)
	}
	parts := strings.Split(value, secrets[0].value)
	for index, part := range parts {
		parts[index] = quoteAround(part, secrets[1:])
	}
	return strings.Join(parts, `"${_sk_forwarded_`+secrets[0].name+`-}"`)
}

func (made *change) holdsSecret(text string) bool {
	return slices.ContainsFunc(made.secrets, func(each secret) bool {
		// A shell that prints the value may have put backslashes in it.
		return strings.Contains(text, each.value) || strings.Contains(strings.ReplaceAll(text, `\`, ""), each.value)
	})
}

// declaration gives an unset name this value and these attributes.
func (made *change) declaration(name string, declared variable) string {
	assignment, lock := name+"="+quoteAround(declared.value, made.secrets), ""
	// runner.sh makes it read-only later. `cd` must be able to set OLDPWD.
	if declared.isReadonly && name != "OLDPWD" {
		lock = `; _sk_readonly="$_sk_readonly ` + name + `"`
	}
	declare := "declare -g" + declared.flags + " "
	switch {
	case declared.flags == "":
		return assignment + lock
	case declared.flags == "x":
		return "export " + assignment + lock
	case declared.isArray():
		return declare + name + "=" + declared.value + lock
	case strings.Contains(declared.flags, "n"):
		return declare + assignment
	}
	// The value first, or an integer's would be evaluated.
	return assignment + "; " + declare + name + lock
}

func (made *change) addVariables(before, after map[string]variable, isIgnored func(name string) bool) {
	totals := map[bool]int{}
	for name, each := range after {
		if len(each.value) <= maxVariableBytes && !isIgnored(name) && !strings.HasPrefix(name, "_sk_") {
			totals[each.isExported()] += len(each.value)
		}
	}
	for _, name := range differing(before, after) {
		now, isSet := after[name]
		earlier, was := before[name]
		if isAmong(shellOwned, name) || isIgnored(name) || isSet && !now.isExported() && slices.Contains(optionVariables, name) {
			continue
		}
		// The image or the profile may have given the name other attributes. `unset -v` would go through a reference.
		unset := "unset -v " + name
		if strings.Contains(earlier.flags, "n") {
			unset = "unset -n " + name + "; " + unset
		}
		canCarry := len(now.value) <= maxVariableBytes && totals[now.isExported()] <= maxEnvironmentBytes &&
			!(now.isArray() && made.holdsSecret(now.value))
		switch {
		case !isSet:
			made.files[fileOf("v", name)] = unset
		case canCarry:
			made.files[fileOf("v", name)] = unset + "; " + made.declaration(name, now)
		default:
			made.dropped = append(made.dropped, name)
			// An older value would pass for this one. Programs may depend on an exported one, such as PATH, so that stays.
			if was && !now.isExported() {
				made.files[fileOf("v", name)] = unset
			}
		}
	}
}

func (made *change) addAliases(before, after map[string]string) {
	for _, name := range differing(before, after) {
		code := "command unalias -- " + Quote(name)
		if text, isSet := after[name]; isSet {
			code = "command alias -- " + Quote(name) + "=" + quoteAround(text, made.secrets)
		}
		switch {
		case isAmong(reservedAliases, name):
		case len(code) > maxVariableBytes:
			made.dropped = append(made.dropped, name)
		default:
			made.files[fileOf("a", name)] = code
		}
	}
}

func (made *change) addFunctions(before, after map[string]string) {
	for _, name := range differing(before, after) {
		body, isSet := after[name]
		switch {
		case isAmong(reservedFunctions, name):
		case made.holdsSecret(body):
			made.dropped = append(made.dropped, name)
		case isSet:
			made.files[fileOf("f", name)] = body
		default:
			made.files[fileOf("f", name)] = "unset -f " + Quote(name)
		}
	}
}
