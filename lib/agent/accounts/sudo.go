package accounts

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sandkeeper/agent/sys"
)

// Sudo stands in for the program of that name, which no-new-privileges disables. It uses only capabilities that its caller has.
const Sudo = "sudo"

// Installers refuse to work for anyone but root, so a link of that name makes them root's.
var Installers = []string{"apt", "apt-get", "dpkg", "apk", "dnf", "microdnf", "yum", "rpm", "zypper", "pacman"}

// With one of these an installer writes where it is told to, and needs no root.
var ownFileWords = strings.Fields("source download fetch -b --build -x --extract -X --vextract -e --control")

const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// Find gives "" unless one of the folders has a program of that name.
func Find(name, folders string) string {
	for folder := range strings.SplitSeq(folders, ":") {
		if program := cmp.Or(folder, ".") + "/" + name; sys.IsKind(program, syscall.S_IFREG) && sys.May(sys.Enter, program) {
			return program
		}
	}
	return ""
}

// InSystem finds the image's own program, behind a link of ours.
func InSystem(name string) string { return Find(name, systemPath) }

// IsStandIn says whether the agent was started under the name of another program.
func IsStandIn(program string) bool {
	return path.Base(program) == Sudo || slices.Contains(Installers, path.Base(program))
}

// StandIn becomes the program that is meant. It returns only if there is none to run, or with an error.
func StandIn(arguments []string) error {
	name := path.Base(arguments[0])
	if name == Sudo {
		order, err := parseSudo(arguments[1:])
		if err != nil {
			return err
		}
		return order.run()
	}
	program := InSystem(name)
	if program == "" {
		return fmt.Errorf("%s is not installed", name)
	}
	isForOwnFiles := slices.ContainsFunc(arguments[1:], func(word string) bool { return slices.Contains(ownFileWords, word) })
	if isForOwnFiles && name != "rpm" || os.Geteuid() == 0 || !sys.MayChangeUser() {
		return syscall.Exec(program, append([]string{program}, arguments[1:]...), os.Environ())
	}
	return sudoOrder{user: "root", words: append([]string{program}, arguments[1:]...)}.run()
}

type sudoOrder struct {
	user             string
	isShell, isLogin bool
	variables, words []string
}

// Nobody is asked for a password, and the environment is always kept, so most options change nothing.
var idleOptions = strings.Fields("-A -E -H -K -k -n -P -S -v --askpass --preserve-env --set-home --non-interactive --stdin --validate")

func parseSudo(words []string) (order sudoOrder, err error) {
	order.user = "root"
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		word := words[0]
		if words = words[1:]; word == "--" {
			break
		}
		option, value, hasValue := strings.Cut(word, "=")
		if !strings.HasPrefix(word, "--") && len(word) > 2 {
			// What follows the letter is its value, or more letters.
			if option, value = word[:2], word[2:]; option == "-u" || option == "-p" {
				hasValue = true
			} else {
				words = append([]string{"-" + value}, words...)
			}
		}
		takesValue := slices.Contains([]string{"-u", "--user", "-p", "--prompt"}, option)
		if takesValue && !hasValue {
			if len(words) == 0 {
				return order, fmt.Errorf("sudo %s needs a value", option)
			}
			value, words = words[0], words[1:]
		}
		switch {
		case option == "-u" || option == "--user":
			order.user = value
		case option == "-s" || option == "--shell":
			order.isShell = true
		case option == "-i" || option == "--login":
			order.isShell, order.isLogin = true, true
		case !takesValue && !slices.Contains(idleOptions, option):
			return order, fmt.Errorf("this sudo has no option %s. Write: sudo [-u USER] [-i | -s] [NAME=VALUE...] COMMAND", option)
		}
	}
	for len(words) > 0 && strings.IndexByte(words[0], '=') > 0 && !strings.HasPrefix(words[0], "/") {
		order.variables, words = append(order.variables, words[0]), words[1:]
	}
	order.words = words
	return order, nil
}

func (order sudoOrder) run() error {
	account, err := Lookup(order.user)
	if err != nil {
		return err
	}
	if !sys.MayChangeUser() {
		return errors.New("sudo is refused: only the sandbox's own commands may change their user")
	}
	if err := account.Become(); err != nil {
		return fmt.Errorf("sudo could not become %s: %w", order.user, err)
	}
	for name, value := range account.Variables() {
		os.Setenv(name, value)
	}
	// Debian's profile takes the sbin folders from everyone else, and dpkg needs them.
	os.Setenv("PATH", strings.TrimPrefix(os.Getenv("PATH")+":/usr/local/sbin:"+systemPath, ":"))
	for _, pair := range order.variables {
		name, value, _ := strings.Cut(pair, "=")
		os.Setenv(name, value)
	}
	words := order.words
	if order.isShell {
		shell := []string{cmp.Or(InSystem("bash"), "/bin/sh")}
		if order.isLogin {
			shell, _ = append(shell, "-l"), os.Chdir(account.Home)
		}
		if len(words) > 0 {
			shell = append(shell, "-c", `"$@"`, Sudo)
		}
		words = append(shell, words...)
	}
	if len(words) == 0 {
		return nil
	}
	program := words[0]
	if !strings.Contains(program, "/") {
		program = Find(program, os.Getenv("PATH"))
	}
	if err = syscall.Exec(program, words, os.Environ()); err == syscall.ENOEXEC {
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, words[1:]...), os.Environ())
	}
	return fmt.Errorf("sudo could not run %s: %w", words[0], err)
}
