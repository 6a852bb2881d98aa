package shell

import (
	"os"
	"slices"
	"strings"

	"sandkeeper/agent/sys"
)

const maxDumpBytes = 16 << 20

type variable struct {
	// bash's attribute letters, but for r. Of those, the other shells give only x.
	flags      string
	isReadonly bool
	// With the quoting taken off; for an array, as the shell printed it, which is how it is given back.
	value string
}

func (v variable) isExported() bool { return strings.Contains(v.flags, "x") }
func (v variable) isArray() bool    { return strings.ContainsAny(v.flags, "aA") }

// dump is what a shell has printed about itself.
type dump struct {
	variables map[string]variable
	aliases   map[string]string
	// Left as it came, since it is large and seldom changes.
	functions string
	// Where it ends in its file; 0 if it is not whole.
	end       int64
	isTooLong bool
}

func readDump(file *os.File, offset int64) dump {
	text, fits := sys.TextAt(file, offset, maxDumpBytes)
	parts := strings.SplitN(text, "\x00", 3)
	if len(parts) < 3 {
		return dump{isTooLong: !fits}
	}
	read := parseDump(parts[0], parts[1])
	read.end = offset + int64(len(text)-len(parts[2]))
	return read
}

// parseDump reads the output of `declare -p` and `alias -p`, or of `set` and then `export -p`.
func parseDump(text, functions string) dump {
	read := dump{variables: map[string]variable{}, aliases: map[string]string{}, functions: functions}
	for text != "" {
		text = read.takeStatement(text)
		_, text, _ = strings.Cut(text, "\n")
	}
	// runner.sh makes these read-only after it has printed its first dump.
	for name := range strings.FieldsSeq(read.variables["_sk_readonly"].value) {
		if locked, isSet := read.variables[name]; isSet {
			locked.isReadonly = true
			read.variables[name] = locked
		}
	}
	return read
}

func (read *dump) takeStatement(text string) (rest string) {
	if rest, isAlias := strings.CutPrefix(text, "alias "); isAlias {
		rest = strings.TrimPrefix(rest, "-- ")
		if end := strings.IndexAny(rest, "= \t\n"); end > 0 && rest[end] == '=' {
			name := rest[:end]
			read.aliases[name], rest = readWord(rest[end+1:])
		}
		return rest
	}
	var found variable
	if rest, isExport := strings.CutPrefix(text, "export "); isExport {
		found.flags, text = "x", rest
	} else if rest, isDeclared := strings.CutPrefix(text, "declare -"); isDeclared {
		letters, after, _ := strings.Cut(rest, " ")
		if strings.Trim(letters, "-aAcilnrtuxI") != "" {
			return rest
		}
		found.isReadonly, text = strings.Contains(letters, "r"), after
		found.flags = strings.ReplaceAll(strings.TrimPrefix(letters, "-"), "r", "")
	}
	name := text[:nameLength(text)]
	source, hasValue := strings.CutPrefix(text[len(name):], "=")
	switch {
	case name == "":
		return text
	case hasValue:
		if found.value, rest = readWord(source); found.isArray() {
			found.value = source[:len(source)-len(rest)]
		}
	case strings.Contains(found.flags, "A"):
		found.value, rest = "()", source
	default:
		return source
	}
	read.variables[name] = found
	return rest
}

func nameLength(text string) int {
	for index := range len(text) {
		letter := text[index]
		if letter != '_' && (letter|0x20 < 'a' || letter|0x20 > 'z') && (index == 0 || letter < '0' || letter > '9') {
			return index
		}
	}
	return len(text)
}

// readWord reads up to the end of the line, in the quotings that shells print.
func readWord(text string) (word, rest string) {
	var value strings.Builder
	for text != "" && text[0] != '\n' {
		switch {
		case text[0] == '\'':
			word, text, _ = strings.Cut(text[1:], "'")
			value.WriteString(word)
		case text[0] == '"':
			text = readEscaped(&value, text[1:], '"', unescapeDouble)
		case strings.HasPrefix(text, "$'"):
			text = readEscaped(&value, text[2:], '\'', unescapeDollar)
		case text[0] == '\\' && len(text) > 1:
			value.WriteByte(text[1])
			text = text[2:]
		default:
			value.WriteByte(text[0])
			text = text[1:]
		}
	}
	return value.String(), text
}

// An unescape is given what follows a backslash, and says which byte that stands for and how much of it.
func readEscaped(value *strings.Builder, text string, closing byte, unescape func(string) (byte, int)) (rest string) {
	for text != "" && text[0] != closing {
		next, length := text[0], 0
		if next == '\\' && len(text) > 1 {
			next, length = unescape(text[1:])
		}
		value.WriteByte(next)
		text = text[1+length:]
	}
	return strings.TrimPrefix(text, string(closing))
}

func unescapeDouble(text string) (byte, int) {
	if strings.IndexByte("$`\"\\", text[0]) >= 0 {
		return text[0], 1
	}
	return '\\', 0
}

func unescapeDollar(text string) (code byte, length int) {
	for ; length < min(3, len(text)) && text[length] >= '0' && text[length] <= '7'; length++ {
		code = code<<3 | (text[length] - '0')
	}
	if length > 0 {
		return code, length
	}
	if index := strings.IndexByte("abEefnrtv", text[0]); index >= 0 {
		return "\a\b\x1b\x1b\f\n\r\t\v"[index], 1
	}
	return text[0], 1
}

// parseFunctions reads `declare -F`, a mark, then `declare -f`, and gives whole definitions.
// The names come in the order of the bodies, which tells where each ends.
func parseFunctions(text string) map[string]string {
	type function struct {
		name       string
		start      int
		isExported bool
	}
	list, bodies, _ := strings.Cut(text, "\x1e")
	var found []function
	from := 0
	for line := range strings.Lines(list) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[0] != "declare" {
			continue
		}
		index := strings.Index(bodies[from:], "\n"+fields[2]+" () \n")
		if index < 0 {
			break
		}
		found = append(found, function{fields[2], from + index, strings.Contains(fields[1], "x")})
		from += index + 1
	}
	functions := make(map[string]string, len(found))
	for _, each := range slices.Backward(found) {
		body := strings.Trim(bodies[each.start:], " \n")
		// Only some forms of `declare -f` print the attributes after a body.
		if last := strings.LastIndexByte(body, '\n'); last >= 0 && strings.HasPrefix(body[last:], "\ndeclare -") {
			body = body[:last]
		}
		if each.isExported {
			body += "\nexport -f " + Quote(each.name)
		}
		functions[each.name], bodies = body, bodies[:each.start]
	}
	return functions
}
