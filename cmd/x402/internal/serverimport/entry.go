package serverimport

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

const reasonDisabled = "it is disabled"

// Entry is one server, in x402's own terms.
type Entry struct {
	// Server's Name is the saved one, with dashes for whatever would need quoting.
	config.Server
	// Skip, if set, says why the entry cannot be imported.
	Skip string
	// Notes tell what the user must still do, or what was left behind.
	Notes []string

	project string
}

func readEntry(name string, saved gjson.Result, project string) Entry {
	fields := standardFields(saved)
	e := Entry{Server: config.Server{Name: strings.TrimLeft(plain(name, "-", "._"), ".-")}, project: project}
	command, args := strings.TrimSpace(fields["command"].Str), fields["args"].Array()
	url := strings.TrimSpace(fields["url"].Str)
	switch {
	case fields["disabled"].Bool() || fields["enabled"].Exists() && !fields["enabled"].Bool():
		e.Skip = reasonDisabled
	case strings.ContainsRune(name+saved.Raw, unicode.ReplacementChar):
		e.Skip = "it has characters that are not UTF-8; save the file as UTF-8"
	case config.CheckName("name", e.Name) != nil || e.Name == config.Demo:
		e.Name, e.Skip = name, "its name cannot be used here; add it under another with `x402 server add`"
	case url != "":
		e.readRemote(url, fields)
	case command != "":
		e.readLocal(command, args, fields)
	default:
		e.Skip = "it has neither a url nor a command"
	}
	e.removeKeys()
	if e.Name != name {
		e.note("it was called %q", name)
	}
	return e
}

func (e *Entry) readRemote(url string, fields map[string]gjson.Result) {
	e.URL, e.Headers = e.translate(url), e.translateAll(fields["headers"])
	// Codex names the variables that hold a header's value.
	for header, name := range fields["env_http_headers"].Map() {
		e.Headers = with(e.Headers, header, "${"+name.Str+"}")
	}
	if name := fields["bearer_token_env_var"].Str; name != "" {
		e.Headers = with(e.Headers, "Authorization", "Bearer ${"+name+"}")
	}
	if token := fields["bearer_token"].Str; token != "" {
		e.Headers = with(e.Headers, "Authorization", "Bearer "+token)
	}
	if strings.EqualFold(fields["type"].Str, "sse") {
		e.Type = "sse"
	}
	// The error may quote a part of the URL.
	if _, err := protocol.ParseURL(e.URL); err != nil && !strings.Contains(e.URL, "${") && !holdsKey("", e.URL) {
		e.Skip = err.Error()
	}
}

func (e *Entry) readLocal(command string, args []gjson.Result, fields map[string]gjson.Result) {
	line := []string{e.translate(command)}
	// Cursor takes a whole command line here. A path may have spaces of its own.
	if words := strings.Fields(line[0]); len(args) == 0 && len(words) > 1 && !strings.ContainsAny(words[0], `/\`) {
		line = words
		if strings.ContainsAny(command, `"'`) {
			e.Skip = `its command is a whole line with quotes; move the arguments to "args"`
		}
	}
	for _, arg := range args {
		line = append(line, e.translate(arg.String()))
	}
	if runsX402(line) {
		e.Skip = "it runs x402 itself"
	}
	// A project's server is started in the project's folder.
	e.Command, e.Args, e.Cwd = line[0], line[1:], e.translate(fields["cwd"].Str)
	if e.project != "" && !filepath.IsAbs(e.Cwd) && !strings.HasPrefix(e.Cwd, "${") {
		e.Cwd = filepath.Join(e.project, e.Cwd)
	}
	if file := fields["envFile"].Str; file != "" {
		e.note("its envFile %s is not read: put those variables in its env", file)
	}
	e.readEnv(fields["env"], fields["env_vars"])
}

// readEnv takes the variables that have values, and the names of those that Codex passes on.
func (e *Entry) readEnv(env, passedOn gjson.Result) {
	e.Env = e.translateAll(env)
	for _, item := range passedOn.Array() {
		name := cmp.Or(item.Str, item.Get("name").Str)
		if _, given := e.Env[name]; !given && name != "" {
			e.Env = with(e.Env, name, "${"+name+":-}") // it need not be set
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if strings.HasPrefix(strings.ToUpper(name), "X402_") {
			delete(e.Env, name)
			e.note("%s is left out, since no server is given x402's variables", name)
		}
	}
}

func (e *Entry) removeKeys() {
	var removed []RemovedKey
	e.Server, removed = RemoveKeys(e.Server)
	var notes []string
	for _, key := range removed {
		const note = "the key in %s is not copied: set %s when you run x402"
		switch key.Variable {
		case "":
			e.Skip = fmt.Sprintf("it has a wallet's key or recovery phrase in %s, where no variable can stand", key.Place)
		case key.Place:
			notes = append(notes, fmt.Sprintf(note, key.Place, "that variable"))
		default:
			notes = append(notes, fmt.Sprintf(note, key.Place, "the variable "+key.Variable))
		}
	}
	e.Notes = append(notes, e.Notes...)
}

// runsX402 sees through wrappers such as `cmd /c`, `env` and `go run`.
func runsX402(command []string) bool {
	for i, word := range command {
		base := word[strings.LastIndexAny(word, `/\`)+1:]
		program, _, _ := strings.Cut(strings.ToLower(base), "@")
		serves := slices.Contains(command[i:], "proxy") || slices.Contains(command[i:], "serve")
		if strings.TrimSuffix(program, ".exe") == "x402" && (i == 0 || serves) {
			return true
		}
		if strings.Contains(word, "x402 proxy ") {
			return true
		}
	}
	return false
}

func (e *Entry) translateAll(object gjson.Result) map[string]string {
	var values map[string]string
	for name, value := range object.ForEach {
		if name.Str == "" || value.Type == gjson.Null {
			continue
		}
		values = with(values, name.Str, e.translate(bracedVariable(value.String())))
	}
	return values
}

// with sets a value in a map that may be nil.
func with(values map[string]string, name, value string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	values[name] = value
	return values
}

var bareVariable = text.Pattern(`^(Bearer )?\$([A-Z_][A-Z0-9_]*)$`)

// bracedVariable respells Gemini's $NAME, but only as a whole value: a token may have a $ of its own.
func bracedVariable(value string) string { return bareVariable().ReplaceAllString(value, "$1$${$2}") }

var variable = text.Pattern(`\$\{[^}]*\}|\{env:\w+\}`)

// translate rewrites an editor's variables. Those of the environment stay references, so that no secret is copied.
func (e *Entry) translate(s string) string {
	return variable().ReplaceAllStringFunc(s, func(reference string) string {
		name := strings.Trim(reference, "${}") // OpenCode writes no $
		kind, rest, qualified := strings.Cut(name, ":")
		value, builtIn := e.editorVariable(name)
		switch {
		case value != "":
			return value
		case kind == "env":
			return "${" + rest + "}"
		case kind == "input":
			name = strings.ToUpper(plain(rest, "_", ""))
			e.note("the editor asks you for %q: set the variable %s when you run x402", rest, name)
			return "${" + name + "}"
		case builtIn || qualified && !strings.HasPrefix(rest, "-"): // ${NAME:-default} is the environment's
			e.Skip = fmt.Sprintf("only the editor knows what %s stands for", reference)
		}
		return reference
	})
}

// editorVariable gives the value of a variable that editors define. It is empty if we cannot tell it.
func (e *Entry) editorVariable(name string) (value string, builtIn bool) {
	switch name {
	case "userHome":
		home, _ := os.UserHomeDir() // empty if there is none
		return home, true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "workspaceFolder", "workspaceRoot":
		return e.project, true
	case "workspaceFolderBasename":
		return e.project[strings.LastIndexAny(e.project, `/\`)+1:], true
	}
	return "", false
}

func (e *Entry) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
}

// plain joins the runs of letters, digits and allowed characters in s.
func plain(s, joint, allowed string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(allowed, r)
	}), joint)
}
