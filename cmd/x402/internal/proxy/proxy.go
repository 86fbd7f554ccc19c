// Package proxy is a paying MCP server for agents. It offers other servers' tools,
// and pays for them within the owner's rules and limits.
//
// The agent chooses a tool and its arguments, and nothing else: who pays, how much
// may be paid and who consents are fixed when the proxy starts, or read from the ledger.
package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/relay"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/toolcall"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/secret"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/paywall"
	"x402.example/x402/protocol"
)

const instructions = `Some of these tools cost money. ` +
	`Call them like any other: this server pays, within limits that its owner has set. ` +
	`The last text of each result starts with ` + ownPrefix + ` and says what the call cost; ` +
	`the rest comes from the tool's own server. ` +
	BudgetTool + ` tells how much is left, and what the last call cost.`

// Server is an upstream, and the owner's terms for buying from it.
type Server struct {
	relay.Upstream
	Purchase pay.Purchase
}

// Config says who pays, and for what.
type Config struct {
	// Payer's own Consent is never asked.
	Payer   *pay.Payer
	Servers []Server
	// Home has the logins to the servers.
	Home config.Home
	// Terms has the agent, its token if it has one, and the owner's ceiling on a call.
	Terms    pay.Purchase
	Shopping Shopping
	// NoCheck leaves it to the servers to refuse arguments.
	NoCheck bool
	Version string
	// LargeReplies, if set, bounds how many of them are read at once.
	LargeReplies relay.Slots
	// Secrets are the owner's, which the agent never sees even if a server echoes them.
	Secrets secret.Set
	// Log hears what is for the owner and not for the agent.
	Log *slog.Logger
}

type proxy struct {
	Config
	schemas toolcall.SchemaCache
	running runningCalls
	// ignoredForms is asker.ignored.
	ignoredForms sync.Map
	lastCall     atomic.Pointer[lastCall]
}

// New makes the proxy, ready to serve.
func New(config Config) *relay.Relay {
	p := &proxy{Config: config}
	p.running.starts = map[uint64][]time.Time{}
	p.Terms.Series, p.Shopping.Options.Series = &pay.Series{}, &pay.Series{} // an agent is likely to call again
	var upstreams []relay.Upstream
	for _, server := range config.Servers {
		upstreams = append(upstreams, server.Upstream)
	}
	return relay.New(relay.Config{
		Info:         &mcp.Implementation{Name: "x402", Version: config.Version},
		Instructions: instructions,
		Upstreams:    upstreams,
		Handle:       p.handle,
		Describe:     p.describe,
		Tools:        append(config.Shopping.tools(), p.budgetTool()),
		ToolsChange:  true,
		ShortNames:   true,
		SharedSlots:  config.LargeReplies,
		Secrets:      config.Secrets,
		Log:          config.Log,
	})
}

func (p *proxy) handle(ctx context.Context, call *relay.Call) (json.RawMessage, error) {
	if call.Tool != "" {
		end := p.running.begin(ctx, call)
		defer end()
	}
	if call.Upstream == relay.NoUpstream {
		call.Events = labelEvents(call.Events, call.Tool)
		out, err := p.shop(ctx, call)
		return p.finish(call, "", out, err)
	}
	server := p.Servers[call.Upstream]
	call.Events = labelEvents(call.Events, server.Name)
	if call.Tool == "" {
		return forwardUnpaid(ctx, call)
	}
	out, err := p.buy(ctx, server, call)
	return p.finish(call, server.Name, out, err)
}

// finish gives the answer to a call, whose purchase is closed once that has been written.
func (p *proxy) finish(call *relay.Call, server string, out pay.Outcome, err error) (json.RawMessage, error) {
	call.OnReply(func(written bool) {
		if !written {
			out.Nack()
			return
		}
		if err := out.Ack(); err != nil {
			p.Log.Warn("the delivery of a result could not be recorded", "error", err)
		}
	})
	for _, warning := range out.Warnings {
		p.Log.Warn(hint.Warning(warning))
	}
	if e := hint.Explain(err); e != nil && (e.Code.Exit() == fault.ExitLocal || e.Code == fault.Unauthorized) {
		p.Log.Warn(e.Message, "hint", e.Hint)
	}
	p.lastCall.Store(newLastCall(server, call.Tool, out))
	return p.answer(out, err)
}

func (p *proxy) buy(ctx context.Context, server Server, call *relay.Call) (pay.Outcome, error) {
	toolCall := call.ToolCall(call.Params)
	if err := refuseCredentials(toolCall.Meta); err != nil {
		return pay.Outcome{}, err
	}
	toolCall.Arguments = orEmpty(toolCall.Arguments)
	tool, err := p.checkArguments(ctx, call.Upstream, toolCall)
	if err != nil {
		return pay.Outcome{}, err
	}
	if !p.hasPrice(server, tool) { // only a call can tell the price of a tool that advertises none
		defer func() {
			if p.hasPrice(server, tool) {
				call.ToolsChanged()
			}
		}()
	}
	purchase := server.Purchase
	purchase.Variant += servers.LoginVariant(p.Home, server.Name, purchase.URL)
	caller := backend.CallerOf(call.Request)
	purchase.ManualAck, purchase.CallerCtx = true, call.Awaited
	purchase.Announce, purchase.Stop = caller.Announce, caller.Stop
	purchase.Consent = p.consent(call, purchase.URL)
	return server.Conn.Buy(ctx, p.Payer, purchase, toolCall)
}

// consent asks through the client as well as the queue, unless the client has a token: its holder may be the agent.
func (p *proxy) consent(call *relay.Call, server *url.URL) consent.Func {
	if p.Terms.Access != nil {
		return Queue(p.Payer, server, p.Secrets, p.Log)
	}
	asker := &asker{
		payer: p.Payer, url: server, secrets: p.Secrets, log: p.Log,
		elicit: call.Ask, awaited: !call.AskEndsRequest(), ignored: &p.ignoredForms,
	}
	return asker.ask
}

func (p *proxy) hasPrice(server Server, tool mcpcall.Tool) bool {
	price := server.Conn.Price(tool, p.Payer.Assets)
	return price != nil && price.Amount != nil
}

// orEmpty makes one purchase of the calls whose arguments are absent, null or empty.
func orEmpty(arguments json.RawMessage) json.RawMessage {
	if !rawjson.Present(arguments) {
		return json.RawMessage(`{}`)
	}
	return arguments
}

// checkArguments refuses arguments that the tool would, since some servers charge for those too.
func (p *proxy) checkArguments(ctx context.Context, upstream int, call mcpcall.Call) (mcpcall.Tool, error) {
	server := p.Servers[upstream]
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(server.Purchase.Timeout, pay.DefaultTimeout))
	defer cancel()
	return server.Conn.Tool(ctx, call.Name, func(tool mcpcall.Tool) error {
		if p.NoCheck {
			return nil
		}
		return p.schemas.Compile(server.Name, tool).Validate(call.Arguments)
	})
}

// forwardUnpaid serves resources and prompts, which are never paid for.
func forwardUnpaid(ctx context.Context, call *relay.Call) (json.RawMessage, error) {
	if err := refuseCredentials(call.ToolCall(call.Params).Meta); err != nil {
		return nil, err
	}
	resp, err := call.Send(ctx, call.Params)
	if err != nil {
		return nil, err
	}
	reply, err := resp.Reply()
	switch {
	case err != nil:
		return nil, err
	case reply.Challenge != nil:
		return nil, fault.NoOffer.New("the server wants payment for this, and only tool calls are paid for")
	case resp.Error != nil:
		return nil, resp.Error
	case resp.Result == nil:
		return nil, reply.Failure
	}
	return resp.Result, nil
}

func refuseCredentials(meta mcpcall.Meta) error {
	for key, value := range meta {
		key = strings.ToLower(key)
		credential := protocol.Credential{Meta: mcpcall.Meta{key: value}}
		if credential.HasPayment() || paywall.IsCredential(key) {
			return fault.AlreadyPaying.New(
				"the request carries a payment or a sign-in proof of its own, which is never passed on")
		}
	}
	return nil
}
