package config

import (
	"errors"
	"os"
	"slices"
	"strings"

	"x402.example/x402/fault"
)

// private reports whether a variable is one of ours, which no server or child may see.
func private(variable string) bool { return strings.HasPrefix(strings.ToUpper(variable), "X402_") }

// ChildEnv is this process's environment without any X402_ variable.
func ChildEnv() []string { return slices.DeleteFunc(os.Environ(), private) }

// ErrUnset is the cause when Expand meets a variable that has no value.
var ErrUnset = errors.New("not set")

// Expand fills in ${VAR}, ${env:VAR} and ${VAR:-default} from the environment.
// A bare $ stays, as tokens may hold one. X402_ variables are refused.
func Expand(s string) (string, error) {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(s, "${")
		inside, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + s, nil
		}
		name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(inside, "env:"), ":-")
		value := os.Getenv(name)
		switch {
		case private(name):
			return "", fault.Usage.New("${%s} is refused: X402_ variables are never passed on", name)
		case value == "" && !hasFallback:
			return "", fault.Usage.New("the variable %s is %w, and ${%s} needs it", name, ErrUnset, inside)
		case value == "":
			value = fallback
		}
		out.WriteString(before + value)
		s = after
	}
}
