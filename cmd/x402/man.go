//go:build man

package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// The release build runs `go run -tags man ./cmd/x402 man DIR`. The tag keeps the generator out of the binary.
func init() {
	register(groupSetUp, func(*app) *cobra.Command {
		return &cobra.Command{
			Use: "man DIR", Hidden: true, Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				if err := os.MkdirAll(args[0], 0o755); err != nil {
					return err
				}
				cmd.Root().DisableAutoGenTag = true
				return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "x402", Manual: "x402 manual"}, args[0])
			},
		}
	})
}
