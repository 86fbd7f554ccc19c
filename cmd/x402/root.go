package main

import (
	"errors"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
		Long: `x402 is a wallet that lets people, scripts and agents pay for MCP tools without
being able to overspend. It checks each price against your rules and budget,
asks for consent, signs once, and keeps the receipt.`,
		Example: `  x402 call demo wordcount text='pay as you go'    # play money, no wallet needed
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
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
			return helpOrSuggest(cmd, words) // the flag may well be one of the command that was meant
		}
		// pflag's own message repeats the value, which may be a secret.
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			cause := fault.Of(invalid.Unwrap())
			return fault.Usage.New("--%s: %s", invalid.GetFlag().Name, cause.Message).WithHint("%s", cause.Hint)
		}
		return err
	})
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
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return fault.Of(err)
		}
		return nil
	}
}

func helpOrSuggest(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	err := fault.Usage.New("unknown command %.30q for %q", args[0], cmd.CommandPath())
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return err.WithHint("Did you mean %s?", strings.Join(near, " or "))
	}
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
