//go:build unix

package main

import "syscall"

// A script's x402 leaves the terminal of whoever runs the tests. One that was
// given a terminal of its own already leads a session, so this fails and it keeps that.
func init() {
	programs["x402"] = func() {
		_, _ = syscall.Setsid()
		main()
	}
}
