package channels

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/spending"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/httpcall"
	"x402.example/x402/internal/reason"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// httpMethods are what the ledger has in place of a tool, for a plain HTTP request.
var httpMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
}

// Seller says how to reach the sellers of channels.
type Seller struct {
	Connector *servers.Connector
	// Server, if set, is a saved name or a URL to ask in place of the one that a channel last paid.
	Server string
	// Header replaces the saved headers of the same names.
	Header http.Header
	// Timeout bounds each request, and the wait for the chain to show a refund.
	Timeout time.Duration
}

// Refund asks the seller of each channel to return what it has not charged.
func (c Closer) Refund(ctx context.Context, channels []spending.Channel, seller Seller) ([]Result, error) {
	return c.each(ctx, channels, func(ctx context.Context, channel spending.Channel) (*budget.Payment, error) {
		if channel.Record.Refundable().Sign() == 0 {
			return nil, nil
		}
		err := c.refund(ctx, channel, seller)
		if err == nil || ctx.Err() != nil {
			return nil, err
		}
		return nil, explainRefund(channel, err)
	})
}

func explainRefund(channel spending.Channel, err error) error {
	failure := hint.Explain(err)
	explained := failure.Code.New("channel %s was not refunded: %s", channel.ShortID(), failure.Message)
	explained.RetryAt = failure.RetryAt
	if failure.Details.Reason == reason.ChannelBusy {
		return explained.WithHint("Run the same command again when that call is over.")
	}
	if failure.Code.Exit() == fault.ExitLocal || failure.Code == fault.Chain || failure.Code == fault.Unauthorized {
		return explained.WithHint("%s", failure.Hint)
	}
	const lead = "Try again later, or with --server if the seller has moved. To take the money back unaided, with gas: "
	return explained.WithHintCommand(lead, withdrawCommand(channel))
}

// refund first leaves out the last call's arguments, so that a tool which has become free does not repeat that call.
// They are for a server that checks arguments before it asks for payment.
func (c Closer) refund(ctx context.Context, channel spending.Channel, seller Seller) error {
	server, err := seller.find(channel)
	if err != nil {
		return err
	}
	outcome, err := c.request(ctx, channel, seller, server, nil)
	rejected := errors.Is(err, fault.ToolError) || errors.Is(err, fault.InvalidArguments)
	if outcome.Challenge != nil || !rejected {
		return err
	}
	var last budget.Details
	var granted bool
	_ = c.Payer.Ledger.View(ctx, func(v budget.View) error { // failing that, the first error stands
		last, _ = v.Details(channel.Record.LastPayment)
		granted = wasGranted(v, last.Payment, server.Name)
		return nil
	})
	if len(last.Arguments) == 0 {
		return err
	}
	// With other headers or another login the tool may be free, and would run with what an agent has written.
	if !granted && seller.Server == "" {
		return fault.Usage.New("the seller wants the arguments of the last call, by %s, who was not granted %s; "+
			"say with --server where they may go", last.Payment.Agent, server.Name)
	}
	_, err = c.request(ctx, channel, seller, server, last.Arguments)
	return err
}

// wasGranted reports whether whoever made a payment may use a saved name. Anybody may use none.
func wasGranted(v budget.View, payment budget.Payment, name string) bool {
	if !payment.WithToken || name == "" {
		return true
	}
	return slices.ContainsFunc(v.Agents(), func(agent budget.AgentStatus) bool {
		return agent.Name == payment.Agent && agent.Servers[name] == payment.Server
	})
}

func (c Closer) request(
	ctx context.Context, channel spending.Channel, seller Seller, server config.Server, arguments json.RawMessage,
) (pay.Outcome, error) {
	purchase, err := backend.NewPurchase(server, backend.Options{Timeout: seller.Timeout}, backend.Caller{})
	if err != nil {
		return pay.Outcome{}, err
	}
	account, err := c.Sender.Wallets.At(channel.Config.Payer)
	if err != nil {
		return pay.Outcome{}, err
	}
	purchase.Refund = &pay.Refund{Channel: channel.ID, Account: account}
	if purchase.URL != nil && slices.Contains(httpMethods, channel.Tool) {
		return c.requestByHTTP(ctx, purchase, channel.Tool, seller.Header, gjson.GetBytes(arguments, "query").Str)
	}
	conn, err := seller.Connector.Connect(server, seller.Header)
	if err != nil {
		return pay.Outcome{}, err
	}
	defer conn.Close()
	return conn.Buy(ctx, c.Payer, purchase, mcpcall.Call{Name: channel.Tool, Arguments: arguments})
}

func (c Closer) requestByHTTP(
	ctx context.Context, purchase pay.Purchase, method string, header http.Header, query string,
) (pay.Outcome, error) {
	target := *purchase.URL
	target.RawQuery = cmp.Or(target.RawQuery, query)
	request := &http.Request{Method: method, URL: &target, Host: header.Get("Host"), Header: header}
	// The ledger has a URL without its final slash, to which a server may redirect.
	// The seller may be an agent's choice, and must not lead the owner to a host that the agent cannot reach.
	call, err := httpcall.NewCall(request, httpcall.Options{FollowWithinOrigin: true})
	if err != nil {
		return pay.Outcome{}, err
	}
	defer call.Close()
	return call.Buy(ctx, c.Payer, purchase)
}

// find prefers a saved server at the channel's endpoint, which has its headers, login and variables.
func (s Seller) find(channel spending.Channel) (config.Server, error) {
	c := s.Connector.Config
	reference := cmp.Or(s.Server, s.savedName(channel.Server), string(channel.Server))
	server, err := c.Server(reference)
	if err != nil || server.Name != "" {
		return server, err
	}
	_, target, err := server.Locate()
	if err != nil {
		return server, err
	}
	return servers.ForURL(c, target)
}

// savedName gives a name that points at an endpoint, or nothing. Of several, it prefers one that is logged in.
func (s Seller) savedName(endpoint protocol.Endpoint) string {
	c := s.Connector.Config
	endpoints := c.Endpoints()
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		if endpoints[name] == endpoint && servers.NewEntry(s.Connector.Home, c, name).Login {
			return name
		}
	}
	return c.Names()[endpoint]
}
