package serverimport

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/internal/text"
	"x402.example/x402/wallet"
)

// Parts of a name, in lower case and without what joins its words.
var (
	keyNames = []string{
		"privatekey", "privkey", "mnemonic", "seedphrase", "seedwords", "recoveryphrase", "secretphrase",
		"walletkey", "walletsecret", "walletseed", "walletphrase", "signerkey",
	}
	// locatorEndings end the name of something that tells where a key is, or how many there are.
	locatorEndings = []string{"path", "file", "dir", "id", "name", "index"}
	// digestEndings end the name of 32 bytes that are public.
	digestEndings = []string{"sha", "hash", "digest", "checksum", "id"}
	// tokenEndings end the name of a credential for an API, which is often 64 hex digits with no 0x.
	tokenEndings = []string{"apikey", "token", "bearer", "clientsecret"}
)

var (
	// namedValue is name=value, as in a flag, a query or a line of a shell.
	namedValue = text.Pattern(`([\w-]+)=([^&\s"'=][^&\s"']*)`)
	// defaulted is ${NAME:-default}.
	defaulted = text.Pattern(`(\$\{[^}]*?):-([^}]+)\}`)
)

// RemovedKey tells of a wallet's key or recovery phrase without repeating it.
type RemovedKey struct {
	// Place is where it was, such as "the URL".
	Place string
	// Variable now stands there. It is empty if none can, and the server must not be saved.
	Variable string
}

// RemoveKeys gives a copy of a server with a ${VAR} in place of each private key and recovery phrase,
// since none may be written to our files. It knows them by their names and by their form.
func RemoveKeys(s config.Server) (config.Server, []RemovedKey) {
	r := keyRemover{prefix: strings.ToUpper(plain(s.Name, "_", "")) + "_WALLET_KEY"}
	s.Env, s.Headers, s.Args = maps.Clone(s.Env), maps.Clone(s.Headers), slices.Clone(s.Args)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if holdsKey("", name) {
			r.removed = append(r.removed, RemovedKey{Place: "a variable's name"})
			continue
		}
		s.Env[name] = r.clean(slot{place: name, name: name, variable: name}, s.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if holdsKey("", name) {
			r.removed = append(r.removed, RemovedKey{Place: "a header's name"})
			continue
		}
		s.Headers[name] = r.clean(slot{place: "the header " + name, name: name}, s.Headers[name])
	}
	s.URL = r.clean(slot{place: "the URL"}, s.URL)
	s.Command = r.clean(slot{place: "the command"}, s.Command)
	for i, arg := range s.Args {
		at := slot{place: fmt.Sprintf("argument %d", i+1)}
		if i > 0 && isBareFlag(s.Args[i-1]) && !strings.HasPrefix(arg, "-") {
			at.name = s.Args[i-1]
		}
		s.Args[i] = r.clean(at, arg)
	}
	if holdsKey("", strings.Join(s.Args, " ")) { // a phrase, or an array, that the shell has split
		r.removed = append(r.removed, RemovedKey{Place: "the command line"})
	}
	return s, r.removed
}

func isBareFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.Contains(word, "=")
}

// slot is where a value stands.
type slot struct {
	place string
	// name is the value's own, if it has one.
	name string
	// variable is the one to use for a key that fills the slot, if not a new one.
	variable string
}

type keyRemover struct {
	prefix   string
	invented int
	removed  []RemovedKey
}

func (r *keyRemover) clean(at slot, value string) string {
	value = defaulted().ReplaceAllStringFunc(value, func(reference string) string {
		parts := defaulted().FindStringSubmatch(reference)
		name, fallback := parts[1][len("${"):], parts[2]
		if !namesKey(at.name) && !namesKey(name) && !holdsKey(name, fallback) {
			return reference
		}
		r.removed = append(r.removed, RemovedKey{Place: at.place, Variable: strings.TrimPrefix(name, "env:")})
		return "${" + name + "}"
	})
	if namesKey(at.name) && value != "" && !strings.Contains(value, "${") {
		return r.reference(at.place, at.variable)
	}
	for _, span := range slices.Backward(findKeys(at.name, value)) {
		variable := ""
		if strings.TrimSpace(value[:span.Start]+value[span.End:]) == "" {
			variable = at.variable
		}
		value = value[:span.Start] + r.reference(at.place, variable) + value[span.End:]
	}
	return namedValue().ReplaceAllStringFunc(value, func(pair string) string {
		name, assigned, _ := strings.Cut(pair, "=")
		if !namesKey(name) || strings.HasPrefix(assigned, "$") {
			return pair
		}
		return name + "=" + r.reference(at.place, "")
	})
}

// reference notes a key, and gives what stands for it: the variable or, if that is empty, a new one.
func (r *keyRemover) reference(place, variable string) string {
	if variable == "" {
		r.invented++
		variable = r.prefix
		if r.invented > 1 {
			variable = fmt.Sprintf("%s_%d", r.prefix, r.invented)
		}
	}
	r.removed = append(r.removed, RemovedKey{Place: place, Variable: variable})
	return "${" + variable + "}"
}

func holdsKey(name, value string) bool { return len(findKeys(name, value)) > 0 }

// findKeys leaves out hex digits that the words before them call something else.
func findKeys(name, value string) []wallet.Span {
	const labelBytes = 64
	return slices.DeleteFunc(wallet.FindSecrets(value), func(span wallet.Span) bool {
		label := letters(name + value[max(0, span.Start-labelBytes):span.Start])
		found := strings.ToLower(value[span.Start:span.End])
		digits, prefixed := strings.CutPrefix(found, "0x")
		if len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
			return false
		}
		return endsWithAny(label, digestEndings) || !prefixed && endsWithAny(label, tokenEndings)
	})
}

func namesKey(name string) bool {
	name = letters(name)
	named := slices.ContainsFunc(keyNames, func(part string) bool { return strings.Contains(name, part) })
	return named && !endsWithAny(name, locatorEndings)
}

func endsWithAny(s string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(s, ending) })
}

// letters gives the ASCII letters of s, in lower case.
func letters(s string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(s))
}
