// Package fault is the one kind of error that reaches users: a stable code,
// what happened, and what to run next.
//
// Test for a code with errors.Is(err, fault.BudgetExceeded).
package fault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// Code names a kind of failure. Scripts rely on its name and its exit status.
type Code struct {
	name string
	exit Exit
}

func (c Code) Error() string { return c.name }

// Exit is the status with which a command ends on this kind of failure.
func (c Code) Exit() Exit { return c.exit }

// MarshalText gives the code's stable name.
func (c Code) MarshalText() ([]byte, error) { return []byte(c.name), nil }

// New makes an error of this kind. As in fmt.Errorf, %w keeps a cause.
func (c Code) New(format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: c, Message: cause.Error(), cause: cause}
}

// Error is a failure as a user is told it.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Hint says what to do next. Agents are not shown it, so a way round a
	// refusal belongs here and never in Message.
	Hint string `json:"hint"`
	// RetryAt is when a rolling limit will have room again.
	RetryAt time.Time `json:"retryAt,omitzero"`

	cause error
}

func (e *Error) Error() string { return e.Message }

// Unwrap lets errors.Is see both the code and the cause.
func (e *Error) Unwrap() []error { return []error{e.Code, e.cause} }

// WithHint sets the hint and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// Of gives any error its code. One that has none is a local fault.
func Of(err error) *Error {
	if err == nil {
		return nil
	}
	e, coded := errors.AsType[*Error](err)
	switch {
	case coded && e.Code.exit == ExitPaid:
		// That money may have moved outranks every cause, Ctrl-C included.
	case errors.Is(err, context.Canceled):
		return Interrupted.New("interrupted")
	case !coded:
		return Local.New("%w", err)
	}
	outer := *e
	outer.Message = err.Error() // keeps what callers added by wrapping
	return &outer
}

// Command spells an x402 command so that it can be pasted into a shell.
func Command(args ...string) string { return "x402 " + shellescape.QuoteCommand(args) }
