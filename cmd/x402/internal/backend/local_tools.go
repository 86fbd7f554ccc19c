package backend

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/toolcall"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
)

// listingTimeout bounds a ToolsRequest that has no Timeout.
const listingTimeout = time.Minute

// Call implements Backend.
func (l *Local) Call(ctx context.Context, request CallRequest, caller Caller) (pay.Outcome, error) {
	server, err := l.serverOf(request.Target, request.Tool)
	if err != nil {
		return pay.Outcome{}, err
	}
	purchase, err := l.purchase(server, request.Tool, request.Options, caller)
	if err != nil {
		return pay.Outcome{}, err
	}
	home, err := l.Home()
	if err != nil {
		return pay.Outcome{}, err
	}
	purchase.Arguments = request.Arguments
	purchase.Variant += servers.LoginVariant(home, server.Name, purchase.URL)
	if len(request.Header)+len(request.Meta) > 0 {
		purchase.Variant += fmt.Sprintf("%q %s", request.Header, rawjson.Canonical(rawjson.Encode(request.Meta)))
	}
	if request.SavedOnly || request.SavedFirst {
		saved, err := l.saved(ctx, purchase)
		if err != nil || saved.Replayed || request.SavedOnly {
			return saved, err
		}
	}
	conn, release, err := l.Servers.Connect(server, request.Header)
	if err != nil {
		return pay.Outcome{}, err
	}
	defer release()
	client := toolcall.Client{Conn: conn, Payer: l.Payer, Warn: caller.warn}
	client.PayFirst, client.NoCheck = request.PayFirst, request.NoCheck
	if server.Name != "" {
		client.Schemas, client.SavedName = &l.schemas, server.Name
	}

	if request.Input != nil {
		saved, err := client.Saved(ctx, purchase, request.Input)
		if err != nil || saved.Replayed {
			return saved, err
		}
		purchase.Arguments, err = client.Arguments(ctx, purchase, request.Input)
		if err != nil {
			return pay.Outcome{}, suggestListing(err, server, request.Tool)
		}
	}
	return client.Buy(ctx, purchase, newCall(purchase, request.Meta, caller))
}

func (l *Local) saved(ctx context.Context, purchase pay.Purchase) (pay.Outcome, error) {
	payer, err := l.Payer(ctx)
	if err != nil {
		return pay.Outcome{}, err
	}
	return payer.Saved(ctx, purchase)
}

func suggestListing(err error, server config.Server, tool string) error {
	const override = "If the server takes more than its schema says, add --no-check."
	switch {
	case !errors.Is(err, fault.InvalidArguments):
		return err
	case server.Name == "":
		return fault.Of(err).WithHint(override)
	}
	return fault.Of(err).WithHintCommand(override+"\nSee its arguments: ", hint.Command("tools", server.Name, tool))
}

func newCall(purchase pay.Purchase, meta mcpcall.Meta, caller Caller) mcpcall.Call {
	call := mcpcall.Call{Name: purchase.Tool, Arguments: purchase.Arguments, Meta: meta}
	call.Progress, call.Paying, call.LargeReply = caller.Progress, caller.Paying, caller.LargeReply
	if caller.Elicit != nil {
		call.Elicit = func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
			return caller.Elicit(ctx, purchase.Server, params)
		}
	}
	return call
}

// serverOf finds the server of a tool. With no server named, a tool that has a server's name is a slip.
func (l *Local) serverOf(target Target, tool string) (config.Server, error) {
	if target.Server == "" && l.namesServer(tool) {
		return config.Server{}, fault.Usage.New("no tool was given after the server").
			WithHint("`x402 tools SERVER` lists a server's tools.")
	}
	return l.Servers.Find(cmp.Or(target.Server, target.Default))
}

// namesServer reports whether a lone word is a server. Otherwise it is a tool of the default server.
func (l *Local) namesServer(word string) bool {
	if word == "" {
		return false
	}
	_, err := l.Servers.Find(word)
	return err == nil || strings.Contains(word, "://")
}

// Tools implements Backend.
func (l *Local) Tools(ctx context.Context, request ToolsRequest) (ToolList, error) {
	server, name, err := l.listed(request)
	if err != nil {
		return ToolList{}, err
	}
	c, err := l.Config()
	if err != nil {
		return ToolList{}, err
	}
	conn, release, err := l.Servers.Connect(server, request.Header)
	if err != nil {
		return ToolList{}, err
	}
	defer release()

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.Timeout, listingTimeout))
	defer cancel()
	tools, err := toolcall.List(ctx, conn, name, c.Assets)
	return ToolList{Tools: tools, Named: name != ""}, err
}

// listed gives the server that a listing is about, and the tool if it is about only one.
func (l *Local) listed(request ToolsRequest) (server config.Server, tool string, err error) {
	word := request.ServerOrTool
	if word != "" && !l.namesServer(word) {
		server, err = l.Servers.Find(request.Default)
		if err == nil {
			return server, word, nil
		}
	}
	server, err = l.Servers.Find(cmp.Or(word, request.Server, request.Default))
	return server, request.Tool, err
}

// Schema implements Backend.
func (l *Local) Schema(ctx context.Context, request SchemaRequest) (ToolSchema, error) {
	server, err := l.serverOf(request.Target, request.Tool)
	if err != nil {
		return ToolSchema{}, err
	}
	purchase, err := l.purchase(server, request.Tool, request.Options, Caller{})
	if err != nil {
		return ToolSchema{}, err
	}
	conn, release, err := l.Servers.Connect(server, request.Header)
	if err != nil {
		return ToolSchema{}, err
	}
	defer release()
	// A ledger that does not open ends a batch before its first row.
	if _, err := l.Payer(ctx); err != nil {
		return ToolSchema{}, err
	}
	client := toolcall.Client{Conn: conn, Payer: l.Payer}
	schema, err := client.Schema(ctx, purchase, request.Refresh)
	return ToolSchema{Input: schema, Prepaid: server.Prepaid}, err
}
