package proxy

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/discover"
	"x402.example/x402/cmd/x402/internal/relay"
	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// The tools with which an agent finds and buys what is not a tool of the proxy's servers.
const (
	searchTool = "x402_search"
	callTool   = "x402_call"
	fetchTool  = "x402_fetch"
)

const (
	defaultSearchLimit = 10
	maxSearchLimit     = 50
	searchTimeout      = 30 * time.Second
)

// Shopping says what an agent may buy beyond its servers' tools. With the zero value, that is nothing.
type Shopping struct {
	// Backend makes the purchases, and decides which servers can be reached.
	Backend backend.Backend
	// Options are the owner's, for each of them.
	Options backend.Options
	// Origins are saved, and can be fetched from.
	Origins   []string
	AnyServer bool
}

func (s Shopping) tools() (tools []relay.Tool) {
	if s.AnyServer {
		tools = append(tools, relay.Tool{Tool: describeSearch()}, relay.Tool{Tool: describeCall()})
	}
	if s.AnyServer || len(s.Origins) > 0 {
		tools = append(tools, relay.Tool{Tool: s.describeFetch()})
	}
	return tools
}

func describeSearch() mcp.Tool {
	return mcp.NewTool(searchTool,
		mcp.WithTitleAnnotation("Find paid tools and APIs"),
		mcp.WithDescription("Searches a public catalogue of paid MCP tools and HTTP resources. It is free. "+
			"Buy an item of type mcp with "+callTool+", and one of type http with "+fetchTool+". "+
			"Sellers write their own entries, and nobody has checked them. "+
			"If the result has partial: true, there are more matches: add words, or raise limit."),
		mcp.WithString("query", mcp.Required(), mcp.Description("A few words for what is needed")),
		mcp.WithString("maxPrice", mcp.Description("Only items that cost at most this many dollars, such as 0.05")),
		mcp.WithNumber("limit", mcp.Min(1), mcp.Max(maxSearchLimit), mcp.Description("How many items; 10 if left out")),
		mcp.WithReadOnlyHintAnnotation(true),
		mcp.WithDestructiveHintAnnotation(false),
	)
}

func describeCall() mcp.Tool {
	return mcp.NewTool(callTool,
		mcp.WithTitleAnnotation("Call a tool of any MCP server"),
		mcp.WithDescription("Calls a tool of an MCP server, and pays for it within your budget if the server asks. "+
			"With no tool, it lists the server's tools and their arguments, which is free."),
		mcp.WithString("server", mcp.Required(), mcp.Description("The server's https:// URL")),
		mcp.WithString("tool", mcp.Description("The tool's name")),
		mcp.WithObject("arguments", mcp.Description("The tool's arguments")),
	)
}

// shop runs one of the tools. Its outcome's Result is a tool's result.
func (p *proxy) shop(ctx context.Context, call *relay.Call) (pay.Outcome, error) {
	toolCall := call.ToolCall(call.Params)
	if err := refuseCredentials(toolCall.Meta); err != nil {
		return pay.Outcome{}, err
	}
	switch call.Tool {
	case searchTool:
		return p.search(ctx, toolCall.Arguments)
	case callTool:
		return p.callAny(ctx, call, toolCall.Arguments)
	}
	return p.fetch(ctx, call, toolCall.Arguments)
}

// decodeArguments refuses a name that it does not know: a misspelt body would buy another request than was meant.
func decodeArguments(arguments json.RawMessage, into any) error {
	if !rawjson.Present(arguments) {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(string(arguments)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fault.InvalidArguments.New("the arguments do not fit the tool: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (p *proxy) search(ctx context.Context, arguments json.RawMessage) (pay.Outcome, error) {
	asked := struct {
		Query    string
		MaxPrice json.Number
		Limit    uint
	}{Limit: defaultSearchLimit}
	if err := decodeArguments(arguments, &asked); err != nil {
		return pay.Outcome{}, err
	}
	if asked.Limit < 1 || asked.Limit > maxSearchLimit {
		return pay.Outcome{}, fault.InvalidArguments.New("limit must be from 1 to %d", maxSearchLimit)
	}
	query := discover.Query{Text: asked.Query, Network: p.Shopping.Options.Narrow.Network}
	if asked.MaxPrice != "" {
		maxPrice, err := protocol.ParseUSD(asked.MaxPrice.String())
		if err != nil {
			return pay.Outcome{}, err
		}
		query.MaxPrice = &maxPrice
	}

	found, err := p.find(ctx, query, asked.Limit)
	if err != nil {
		return pay.Outcome{}, err
	}
	return freeResult(rawjson.Encode(found)), nil
}

type searchResult struct {
	Items []discover.Item `json:"items"`
	// Partial says that matches were left out, by the catalogue or by the limit.
	Partial bool `json:"partial"`
}

// find asks for one item more than it gives, to learn whether there are more.
func (p *proxy) find(ctx context.Context, query discover.Query, limit uint) (searchResult, error) {
	found := searchResult{Items: []discover.Item{}}
	request := backend.DiscoverRequest{Query: query, Limit: limit + 1, Timeout: searchTimeout}
	for item, err := range p.Shopping.Backend.Discover(ctx, request) {
		if discover.IsPartial(err) || uint(len(found.Items)) == limit {
			found.Partial = true
			break
		}
		if err != nil {
			return found, err
		}
		found.Items = append(found.Items, item)
	}
	return found, nil
}

func freeResult(structured json.RawMessage) pay.Outcome {
	return pay.Outcome{Result: rawjson.Object{"structuredContent": structured}.JSON()}
}

func (p *proxy) callAny(ctx context.Context, call *relay.Call, arguments json.RawMessage) (pay.Outcome, error) {
	var asked struct {
		Server, Tool string
		Arguments    map[string]json.RawMessage
	}
	if err := decodeArguments(arguments, &asked); err != nil {
		return pay.Outcome{}, err
	}
	if asked.Server == "" {
		return pay.Outcome{}, fault.InvalidArguments.New("server is required")
	}
	target := backend.Target{Server: asked.Server}
	if asked.Tool == "" {
		list, err := p.Shopping.Backend.Tools(ctx, backend.ToolsRequest{Target: target})
		return freeResult(rawjson.Object{"tools": rawjson.Encode(list.Tools)}.JSON()), err
	}

	// A word that is a JSON object names no file.
	input, err := args.Parse([]string{string(rawjson.Object(asked.Arguments).JSON())}, "", nil)
	if err != nil {
		return pay.Outcome{}, err
	}
	server, _ := protocol.ParseURL(asked.Server) // nil for a name
	request := backend.CallRequest{Target: target, Options: p.Shopping.Options, Tool: asked.Tool, Input: input}
	return p.Shopping.Backend.Call(ctx, request, p.caller(call, server))
}

// caller stands for the client in a purchase by the backend.
func (p *proxy) caller(call *relay.Call, server *url.URL) backend.Caller {
	caller := backend.CallerOf(call.Request)
	caller.Yes, caller.Consent = p.Terms.Yes, p.consent(call, server)
	caller.Waiting, caller.Paying = call.Awaited, call.Events.Paying
	caller.Progress, caller.LargeReply = call.Events.Progress, call.Events.LargeReply
	return caller
}
