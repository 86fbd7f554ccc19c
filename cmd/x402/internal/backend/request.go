package backend

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/cmd/x402/internal/discover"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// Every field in this file can be set by an agent with a token. None may name a file or a command, or loosen a limit.

// Options are the flags that every purchase has. NewPurchase turns them into one.
type Options struct {
	Narrow   Narrow        `json:"narrow,omitzero"`
	DryRun   bool          `json:"dryRun,omitempty"`
	ID       string        `json:"id,omitempty"`
	PayAgain bool          `json:"payAgain,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	// Reuse is how old the result of an identical request may be, to be given in place of a new one.
	Reuse time.Duration `json:"reuse,omitempty"`
	// MinInterval is the least time between two requests of a batch, and RetryOutages has it outlast a short outage.
	MinInterval  time.Duration `json:"minInterval,omitempty"`
	RetryOutages bool          `json:"retryOutages,omitempty"`
	// RunKey names the run of a batch, and RunTotal is the most that its payments may come to.
	RunKey   string        `json:"runKey,omitempty"`
	RunTotal *protocol.USD `json:"runTotal,omitempty"`
	// Series is set by a batch and by a proxy, which open channels.
	Series *pay.Series `json:"series,omitempty"`

	// NoCheck has a tool's arguments typed by its schema, but not checked against it.
	NoCheck bool `json:"noCheck,omitempty"`

	NoSignIn    bool             `json:"noSignIn,omitempty"`
	SignInChain protocol.Network `json:"signInChain,omitempty"`
}

// Narrow drops the offers that fail its conditions.
type Narrow struct {
	MaxAmount *protocol.USD    `json:"maxAmount,omitempty"`
	Network   protocol.Network `json:"network,omitempty"`
	Asset     string           `json:"asset,omitempty"`
	Scheme    string           `json:"scheme,omitempty"`
	MaxLock   time.Duration    `json:"maxLock,omitempty"`
}

// Conditions gives them as a rule has them.
func (n Narrow) Conditions() policy.Conditions {
	return policy.Conditions{
		MaxAmount: n.MaxAmount, Network: n.Network, Asset: n.Asset, Scheme: n.Scheme, MaxLock: n.MaxLock,
	}
}

// Target is an MCP server as a caller names it.
type Target struct {
	// Server is a saved name, a URL or demo. If it is empty, Default is the server, and else the owner's default.
	Server  string `json:"server,omitempty"`
	Default string `json:"defaultServer,omitempty"`
	// Header replaces the saved headers of the same names.
	Header http.Header `json:"header,omitempty"`
}

// CallRequest is a call of a tool.
type CallRequest struct {
	Target
	Options
	Tool string `json:"tool"`
	// Input is typed by the tool's schema and checked against it. Without it, Arguments are sent as they are.
	Input     *args.Input     `json:"input,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Meta      mcpcall.Meta    `json:"meta,omitempty"`
	// PayFirst pays the last price seen, without an unpaid call before.
	PayFirst bool `json:"payFirst,omitempty"`
	// SavedOnly asks for the saved result of these Arguments, and calls no server.
	// The outcome is Replayed if there is one.
	SavedOnly bool `json:"savedOnly,omitempty"`
	// SavedFirst does the same if there is a saved result, and else goes on to buy. It spares a request to a wallet.
	SavedFirst bool `json:"savedFirst,omitempty"`
}

// FetchRequest is an HTTP request.
type FetchRequest struct {
	Options
	URL    string `json:"url"`
	Method string `json:"method"`
	// MethodNamed says that the caller chose the method, and so pays even if the server sells another.
	MethodNamed bool        `json:"methodNamed,omitempty"`
	Header      http.Header `json:"header,omitempty"`
	// Body is nil if there is none. It stays the caller's to close.
	Body   io.ReadCloser `json:"-"`
	Follow bool          `json:"follow,omitempty"`
	// SavedOnly and SavedFirst are as in CallRequest.
	SavedOnly  bool `json:"savedOnly,omitempty"`
	SavedFirst bool `json:"savedFirst,omitempty"`
	// LiveEvents has a stream of events go to the caller's Stream, however short it is.
	LiveEvents bool `json:"liveEvents,omitempty"`
}

// ToolsRequest asks for a server's tools, or for the one that is named.
type ToolsRequest struct {
	Target
	Tool string `json:"tool,omitempty"`
	// ServerOrTool is a lone word on the command line: a server if there is such a one, and else a tool.
	ServerOrTool string        `json:"serverOrTool,omitempty"`
	Timeout      time.Duration `json:"timeout,omitempty"`
}

// SchemaRequest asks for a tool's input schema.
type SchemaRequest struct {
	Target
	Options
	Tool string `json:"tool"`
	// Refresh asks the server, even if the schema is remembered.
	Refresh bool `json:"refresh,omitempty"`
}

// DefaultCatalogue is the facilitator whose catalogue is searched, unless another is named.
const DefaultCatalogue = "https://api.cdp.coinbase.com/platform/v2/x402"

// DiscoverRequest is a search of a facilitator's catalogue.
type DiscoverRequest struct {
	Query       discover.Query `json:"query"`
	Facilitator string         `json:"facilitator"`
	// Limit is the most items to give, or 0 for all. Timeout bounds each page.
	Limit   uint          `json:"limit,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Scope is a server, a tool and an agent as a caller names them. An empty one means any.
type Scope struct {
	Server string `json:"server,omitempty"`
	Tool   string `json:"tool,omitempty"`
	Agent  string `json:"agent,omitempty"`
}

// Filter selects payments, as budget.Filter does.
type Filter struct {
	Scope
	Since  time.Time    `json:"since,omitzero"`
	Until  time.Time    `json:"until,omitzero"`
	State  budget.State `json:"state,omitempty"`
	Test   *bool        `json:"test,omitempty"`
	Failed bool         `json:"failed,omitempty"`
}
