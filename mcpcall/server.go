package mcpcall

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/secret"
	"x402.example/x402/protocol"
)

// Server says how to reach an MCP server. Set one of URL, Command and Open.
type Server struct {
	// Name is how errors spell the server in a command that they suggest. It may be empty.
	Name string

	URL *url.URL
	// SSE declares the older HTTP+SSE transport, which is otherwise found by trying.
	SSE    bool
	Header http.Header
	// Token gives the bearer token for a request, unless Header has an Authorization. It may be nil.
	Token func(context.Context) (string, error)
	// HasToken, if it is set, says whether Token applies yet. Until it does, requests have no token.
	HasToken func() bool
	// Refused is told of a 401 or 403 to a request that had token, or none. If it reports that Token now gives another,
	// the request is sent once more. It must not read the body, and may be nil.
	Refused func(ctx context.Context, token string, resp *http.Response) (renewed bool)
	// Client is for this module's own programs, which share connections and check where they lead. Leave it nil.
	Client *httponce.Client

	// Command starts a server on stdio. Its environment is Env and a few harmless
	// variables such as PATH and HOME, and never one whose name starts with X402_.
	Command []string
	Env     map[string]string
	Dir     string
	// Detached puts the child in a process group of its own, out of reach of a terminal's Ctrl-C.
	// The group ends with the connection, or with this process.
	Detached bool
	// LendTerminal lets a Detached child ask on the terminal, as ssh does for a password. Otherwise that is an error.
	LendTerminal bool
	// Stderr gets what the child logs, with control characters spelled out. It may be nil.
	Stderr io.Writer

	// Open gives a transport of the caller's own, such as mcp-go's in-process one.
	Open func() (transport.Interface, error)

	// Shared says that its calls are those of strangers to each other. Where a question does not say which call it is
	// for, it then gets an error if its call is in doubt, and always over a transport from Open.
	Shared bool

	// WaitIfBusy is how long the handshake and the list of tools are tried again, while the server answers 429 or 503.
	// A tool's call waits as its purchase's Retry says.
	WaitIfBusy time.Duration

	// Cache is a folder in which to keep the server's protocol version, session,
	// tools and prices from one process to the next. It may be empty.
	Cache string
	// Identity keeps apart the cached sessions of callers that share a Cache.
	Identity string
	// Secrets are kept out of the Cache, the ledger and a purchase's errors, even if the server echoes them.
	// Those that a name gives away, in the URL, a header, the command or a variable, are found without it.
	Secrets []string
	// MaskToken takes what Token has given out of all that the server says, for a caller who must not learn it.
	MaskToken bool
}

func (s Server) sendsToken() bool { return s.Token != nil && (s.HasToken == nil || s.HasToken()) }

// AllSecrets gives Secrets, and those that are found without it.
func (s Server) AllSecrets() []string {
	all := slices.Concat(s.Secrets, secret.InURL(s.URL), secret.InHeader(s.Header), secret.InCommand(s.Command))
	for name, value := range s.Env {
		all = append(all, secret.InVariable(name, value)...)
	}
	return all
}

// Endpoint is how limits and rules know the server. For one given by Open, it is the Name.
func (s Server) Endpoint() protocol.Endpoint {
	switch {
	case s.URL != nil:
		return protocol.URLEndpoint(s.URL)
	case len(s.Command) > 0:
		return protocol.CommandEndpoint(s.Command, s.Dir, s.Env)
	}
	return protocol.Endpoint(s.Name)
}
