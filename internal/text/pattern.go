package text

import (
	"regexp"
	"sync"
)

// Pattern is regexp.MustCompile at first use. For a package's variable, that spares every run which has no use for it.
func Pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
