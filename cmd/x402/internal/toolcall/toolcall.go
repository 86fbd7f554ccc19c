// Package toolcall calls MCP tools for the commands: it types the arguments by the tool's schema, and buys the result
// with the local wallet. It parses no flags and prints nothing.
package toolcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
)

// Client calls the tools of one server.
type Client struct {
	Conn *mcpcall.Conn
	// Payer opens the ledger, so it is called no sooner than needed.
	Payer func(context.Context) (*pay.Payer, error)
	// PayFirst pays the last price seen, without an unpaid call before.
	PayFirst bool
	// NoCheck leaves it to the server to refuse arguments.
	NoCheck bool
	// Schemas, if set, keeps the compiled schemas under the server's SavedName.
	Schemas   *SchemaCache
	SavedName string
	Warn      func(message string)
}

// Saved gives a named purchase's result, with no help from the server or the cache.
// The outcome is Replayed only if there is one.
func (c Client) Saved(ctx context.Context, purchase pay.Purchase, input *args.Input) (pay.Outcome, error) {
	if purchase.ID == "" || purchase.PayAgain {
		return pay.Outcome{}, nil
	}
	payer, err := c.Payer(ctx)
	if err != nil {
		return pay.Outcome{}, err
	}
	// What is wrong with the arguments or the id is found again, and better told, with the server's own schema.
	schema := args.Compile(c.keptSchema(ctx, purchase)).Unchecked()
	purchase.Arguments, err = input.For(schema)
	if err != nil {
		return pay.Outcome{}, nil
	}
	outcome, _ := payer.Saved(ctx, purchase)
	return outcome, nil
}

// errUndeclared has the connection list its tools again. An argument that the remembered schema lacks may be newer
// than that schema, which would type it wrongly.
var errUndeclared = errors.New("an argument is not declared")

// Arguments types the input by the tool's schema, and checks it.
func (c Client) Arguments(ctx context.Context, purchase pay.Purchase, input *args.Input) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(purchase.Timeout, pay.DefaultTimeout))
	defer cancel()
	var arguments json.RawMessage
	var undeclared []string
	tool, err := c.Conn.Tool(ctx, purchase.Tool, func(tool mcpcall.Tool) (err error) {
		schema := c.Schemas.Compile(c.SavedName, tool)
		if c.NoCheck {
			schema = schema.Unchecked()
		}
		arguments, err = input.For(schema)
		if err != nil {
			return err
		}
		undeclared = schema.Undeclared(arguments)
		if len(undeclared) > 0 {
			return errUndeclared
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUndeclared) {
		return nil, err
	}
	for _, warning := range undeclared {
		c.Warn(warning)
	}
	return arguments, c.keepSchema(ctx, purchase, tool)
}

// Buy makes the call, and pays for it if the server asks.
func (c Client) Buy(ctx context.Context, purchase pay.Purchase, call mcpcall.Call) (pay.Outcome, error) {
	payer, err := c.Payer(ctx)
	if err != nil {
		return pay.Outcome{}, err
	}
	if c.PayFirst {
		purchase.Known = c.Conn.LastChallenge(call.Name)
	}
	return c.Conn.Buy(ctx, payer, purchase, call)
}
