package main

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"x402.example/x402/fault"
)

// version is set by the release build.
var version string

// The sections of the top-level help.
const (
	groupPay     = "Pay:"
	groupControl = "Stay in control:"
	groupSetUp   = "Set up:"
	groupSell    = "Sell:"
)

type registration struct {
	group string
	build func(*app) *cobra.Command
}

var commands []registration

// register adds a top-level command. Each command's file calls it from init.
func register(group string, build func(*app) *cobra.Command) {
	commands = append(commands, registration{group, build})
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "x402",
		Short: "Pay for MCP tools and HTTP resources, within your limits",
		Long: `A wallet that lets people, scripts and agents pay for MCP tools and HTTP
resources without being able to overspend. It checks each price against your
rules and budget, asks for consent, signs once, and keeps the receipt.`,
		Example: `  x402 call demo wordcount text='pay as you go'    # play money; no wallet
  x402 budget show
  x402 history`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	for _, title := range []string{groupPay, groupControl, groupSetUp, groupSell} {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
	}
	for _, r := range commands {
		cmd := r.build(a)
		cmd.GroupID = r.group
		root.AddCommand(cmd)
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON: one object, or one a line for a listing")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "log events on standard error (as JSON with --json)")
	root.SetFlagErrorFunc(explainFlag)
	addHelp(root)
	giveCodes(root)
	return root
}

// giveCodes makes every error that a command returns a *fault.Error, and a mistyped subcommand an error at all.
func giveCodes(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		giveCodes(sub)
	}
	run := cmd.RunE
	if run == nil {
		cmd.Args, cmd.SuggestionsMinimumDistance, run = cobra.ArbitraryArgs, 2, helpOrSuggest
		cmd.DisableFlagsInUseLine = true
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return explainArguments(cmd, args, check(cmd, args)) }
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return fault.Of(err)
		}
		return nil
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
