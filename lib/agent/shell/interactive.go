package shell

import (
	"regexp"
	"slices"
	"strings"
)

var promptVariables = strings.Fields(`PS0 PS1 PS2 PS3 PROMPT_COMMAND HISTCONTROL HISTFILE HISTFILESIZE HISTIGNORE HISTSIZE
	HISTTIMEFORMAT COLUMNS LINES OLDPWD _xspecs`)

// servesThePrompt: the variable is only for a prompt, its history or its completion.
func servesThePrompt(name string) bool {
	return slices.Contains(promptVariables, name) || strings.HasPrefix(name, "_comp_") || strings.HasPrefix(name, "BASH_COMPLETION")
}

// origins has a line for each function: its name, a line number and its file.
func dropWhatNeedsAPerson(aliases, functions map[string]string, origins string) {
	// With no input, the question is answered "no", and the command does nothing.
	question := regexp.MustCompile(`\b(rm|cp|mv|ln)( +-\S+)* +(-[a-zA-Z]*[iI]|--interactive)`)
	asksFirst := func(text string) bool { return question.MatchString(text[:min(len(text), 1000)]) }
	forcedColour := regexp.MustCompile(`(--colou?r)(?:=(?:always|force|yes))?([^\w=-]|$)`)
	for name, text := range aliases {
		if aliases[name] = forcedColour.ReplaceAllString(text, "${1}=auto${2}"); asksFirst(text) {
			delete(aliases, name)
		}
	}
	for _, name := range []string{"rm", "cp", "mv", "ln"} {
		if asksFirst(functions[name]) {
			delete(functions, name)
		}
	}

	// Completion takes hundreds of functions, which every command would have to load and compare.
	for line := range strings.Lines(origins) {
		if name, file, _ := strings.Cut(line, " "); strings.Contains(file, "completion") || strings.Contains(file, "git-sh-prompt") {
			delete(functions, name)
		}
	}
	// Programs built with Cobra print theirs, all named after the program.
	programs := map[string]bool{}
	for name := range functions {
		if rest, isStart := strings.CutPrefix(name, "__start_"); isStart {
			program, _, _ := strings.Cut(rest, "_")
			programs[program] = true
		}
	}
	for name := range functions {
		program, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimLeft(name, "_"), "start_"), "_")
		if strings.HasPrefix(name, "_") && (programs[program] || strings.Contains(name, "complet")) {
			delete(functions, name)
		}
	}
}
