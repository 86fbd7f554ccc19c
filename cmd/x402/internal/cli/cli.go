// Package cli is the x402 command line. It joins the commands of its subpackages into one tree, and runs it.
//
// A command is an options struct, a New function that binds it to flags, and a run method. It parses, calls a package
// that does the work, and prints.
package cli

import (
	"context"
	"errors"
	"slices"

	"x402.example/x402/cmd/x402/internal/cli/cmdenv"
	"x402.example/x402/cmd/x402/internal/ui"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/internal/sqldb"
)

// Run runs a command line, and gives the exit status.
func Run(args []string, version string) fault.Exit {
	env := cmdenv.New(ui.System(), version)
	defer env.Close()
	// Asking for signals is mostly a wait for new threads, as long as building the commands takes.
	watching := make(chan context.Context, 1)
	go func() { watching <- watchSignals(env) }()
	root := NewRoot(env)
	root.SetArgs(args)
	ctx := sqldb.WithWaitNotice(<-watching, func(message string) { env.IO.Note("x402: %s", message) })
	cmd, err := root.ExecuteContextC(ctx)
	env.Disconnect()
	if err == nil {
		return 0
	}
	failure, ran := errors.AsType[*fault.Error](err)
	if !ran { // every command's own errors have a code, so this is cobra refusing the command line
		failure = fault.Usage.New("%w", err)
	}
	failure = hint.Explain(failure)
	if failure.Code == fault.Usage && failure.Hint == "" {
		failure.Hint = "See `" + cmd.CommandPath() + " --help`."
	}
	if slices.Contains(args, "--json") { // parsing may have stopped short of it
		env.IO.JSON = true
	}
	env.IO.PrintFailure(failure, env.Secrets())
	return failure.Code.Exit()
}
