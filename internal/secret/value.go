package secret

import (
	"slices"
	"strings"

	"x402.example/x402/internal/text"
)

// keyPrefixes are the starts of well-known kinds of API key, and of a JSON Web Token.
var keyPrefixes = []string{
	"sk-", "sk_", "rk_", "ghp_", "gho_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AKIA", "AIza", "eyJ",
}

var (
	hexPattern    = text.Pattern(`^0x[0-9a-fA-F]+$`)
	opaquePattern = text.Pattern(`^[A-Za-z0-9][\w+/=%.~-]{15,}$`)
	// A word of a name or a path has few digits among its letters; what a generator made has both in turn.
	mixedPattern  = text.Pattern(`[0-9][A-Za-z]+[0-9]`)
	solanaPattern = text.Pattern(`^[1-9A-HJ-NP-Za-km-z]{43,44}$`)
)

// Is reports whether a named value is a secret, by its name or by its well-known form.
func Is(name, value string) bool {
	switch {
	case value == "" || strings.Contains(value, "${"):
		return false
	case hasKeyForm(value):
		return true
	case isCoin(name, value):
		return false
	}
	return IsName(name)
}

// isCredential is Is without the names that often stand for something public.
func isCredential(name, value string) bool {
	if hasKeyForm(value) {
		return true
	}
	joined := strings.Join(nameWords(name), "")
	maybeCoin := strings.HasSuffix(joined, "token") && solanaPattern().MatchString(value)
	if maybeCoin || strings.HasSuffix(joined, "signature") {
		return false
	}
	return Is(name, value) && hasEnding(joined, secretEndings)
}

func hasKeyForm(value string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(value, prefix) }
	return len(value) >= 20 && opaque(value) && slices.ContainsFunc(keyPrefixes, starts)
}

// isCoin reports whether a "token" is the other kind: a ticker, or a contract's address, as in sellToken.
func isCoin(name, value string) bool {
	name = strings.ToLower(name)
	ticker := len(value) <= 6 && value == strings.ToUpper(value)
	address := len(value) == 42 && hexPattern().MatchString(value)
	return name == "token" && ticker || strings.HasSuffix(name, "token") && address
}

// opaque reports whether a value looks generated. Addresses and hashes on a chain do too, and are public.
func opaque(value string) bool {
	if len(value) < 16 || hexPattern().MatchString(value) {
		return false
	}
	return opaquePattern().MatchString(value) && mixedPattern().MatchString(value)
}
