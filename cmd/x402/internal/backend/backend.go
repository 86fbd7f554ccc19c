// Package backend is the line between the commands, which parse and print, and whatever makes purchases and reads the
// ledger. Local does that in this process. Package remote has a listening wallet do it.
//
// A request is plain data, and holds only what an agent may choose, so it crosses the wire as it is: files, standard
// input and variables have been read by then. What only the owner may say, such as --yes, is in Caller.
package backend

import (
	"context"
	"encoding/json"
	"io"
	"iter"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/discover"
	"x402.example/x402/consent"
	"x402.example/x402/httpcall"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// Backend makes purchases and reads the ledger. It is safe for concurrent use.
//
// A purchase stays open until the caller has called its outcome's Ack or Nack.
// Once a payment has left, the end of a context does not end the wait for its result.
type Backend interface {
	// Call calls a tool, and pays for it if the server asks.
	Call(context.Context, CallRequest, Caller) (pay.Outcome, error)
	// Fetch makes an HTTP request, and pays for it if the server asks.
	Fetch(context.Context, FetchRequest, Caller) (Fetched, error)

	// Tools lists a server's tools.
	Tools(context.Context, ToolsRequest) (ToolList, error)
	// Schema gives what a batch must know of a tool before it reads its rows.
	Schema(context.Context, SchemaRequest) (ToolSchema, error)
	// Discover searches a catalogue.
	Discover(context.Context, DiscoverRequest) iter.Seq2[discover.Item, error]

	// Budget gives the limits that could bind a purchase in the scope.
	Budget(context.Context, Scope) (Budget, error)
	// Status gives the wallet's state at a glance. A token's agent is told only of its own.
	Status(context.Context) (Status, error)
	// Payments lists payments, oldest first.
	Payments(context.Context, Filter) iter.Seq2[PaymentPage, error]
	// Subtotals sums payments by group.
	Subtotals(context.Context, Filter, budget.Grouping) (Subtotals, error)
	// Details finds a payment by its id, its transaction or the name of its purchase.
	Details(ctx context.Context, reference string) (PaymentDetails, error)
	// Body gives the body of the HTTP response that a payment bought.
	Body(ctx context.Context, reference string) (io.ReadCloser, error)
}

// Caller is whoever waits for a purchase. None of it is taken from the wire, and all of it may be left out.
type Caller struct {
	// Yes is consent given beforehand, and Consent asks for it in place of the payer.
	Yes     bool
	Consent consent.Func
	// SecretHeaders leaves cookies and the like in a response's headers. Otherwise they are masked, as in the record.
	SecretHeaders bool

	// Waiting is done once nobody waits for the result. It defaults to the purchase's context.
	Waiting context.Context
	// Announce is as in pay.Purchase.
	Announce pay.Announce
	// Stop, once it is closed, lets no new payment leave.
	Stop <-chan struct{}

	// Warn and Note tell the caller something that is not the result.
	Warn, Note func(message string)
	// Progress gets a tool's reports, and Elicit answers its questions.
	Progress func(mcpcall.Progress)
	Elicit   func(ctx context.Context, server protocol.Endpoint, params json.RawMessage) (json.RawMessage, error)
	// Paying and LargeReply are as in mcpcall.Events.
	Paying     func()
	LargeReply func(ctx context.Context, size int64)
	// Stream takes a response's body while it comes, as in httpcall.Options.
	Stream func(result *httpcall.Result, body io.Reader) error
}

type callerKey struct{}

// WithCaller notes in the context of an MCP request what is known of whoever has sent it.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf gives what WithCaller has noted, or the zero Caller.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

func (c Caller) warn(message string) {
	if c.Warn != nil {
		c.Warn(message)
	}
}

func (c Caller) note(message string) {
	if c.Note != nil {
		c.Note(message)
	}
}
