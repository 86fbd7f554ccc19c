// Package seeded makes the property checks of a test that imports it the same on every run.
// To try other cases, give go test -rapid.seed=N, or 0 for a random seed.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() {
	if err := flag.Set("rapid.seed", "402"); err != nil {
		panic(err)
	}
}
