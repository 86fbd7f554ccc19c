// Package servers turns the servers that the owner names into connections, and manages the saved ones.
package servers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/mark3labs/mcp-go/client/transport"

	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/demo"
	"x402.example/x402/cmd/x402/internal/oauth"
	"x402.example/x402/cmd/x402/internal/wallets"
	"x402.example/x402/fault"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// Connector connects to servers on behalf of one wallet and agent.
type Connector struct {
	Home   config.Home
	Config *config.Config
	// Stderr gets what a stdio server writes there.
	Stderr io.Writer
	// Wallet and Agent are those that the command line names, if any.
	Wallet, Agent string

	secrets []string
}

// Secrets are those of every server that has been resolved. No error or log may repeat them.
func (c *Connector) Secrets() []string { return c.secrets }

// Connect gives a connection for a command that a person runs. It opens at its first request, and the caller closes it.
func (c *Connector) Connect(server config.Server, header http.Header) (*mcpcall.Conn, error) {
	target, err := c.ResolveWith(server, header)
	if err != nil {
		return nil, err
	}
	target.LendTerminal, target.MaskToken = true, false
	return mcpcall.Connect(target), nil
}

// Resolve says how to reach a server, with its variables filled in. Each of headerLines is "Name: value",
// and replaces a saved header of that name.
func (c *Connector) Resolve(server config.Server, headerLines []string) (mcpcall.Server, error) {
	header, err := ParseHeaders(headerLines)
	if err != nil {
		return mcpcall.Server{}, err
	}
	return c.ResolveWith(server, header)
}

// ResolveWith is Resolve for headers that are sent as they are: no variable in them is filled in.
func (c *Connector) ResolveWith(server config.Server, header http.Header) (mcpcall.Server, error) {
	target := mcpcall.Server{
		Header:   http.Header{},
		Name:     server.Name,
		SSE:      server.Type == "sse",
		Stderr:   c.Stderr,
		Cache:    c.Home.Path("cache"),
		Identity: c.identity(),
		Detached: true, // Ctrl-C must not reach a server that may be working on a paid call

		WaitIfBusy: pay.DefaultTimeout,
	}
	var err error
	_, target.URL, err = server.Locate()
	if err != nil {
		return target, err
	}
	maps.Copy(target.Header, header)
	switch {
	case target.URL != nil:
		if server.Name != "" { // only a saved server can be logged in to, and that may happen while a proxy runs
			account := oauth.For(string(c.Home), server.Name, target.URL)
			target.Token, target.HasToken, target.MaskToken = account.Token, account.WatchLogin(), true
			target.Refused = account.Refused
		}
		err = addSavedHeaders(target, server)
	case len(header) > 0:
		err = fault.Usage.New("-H needs a server with a URL")
	case server.Name == config.Demo:
		target.Open = openDemo
	default:
		err = expandCommand(&target, server)
	}
	target.Secrets = server.Secrets()
	c.secrets = append(c.secrets, target.AllSecrets()...)
	return target, err
}

// LoginVariant is the part of a purchase's Variant that tells one login to a saved server from the next.
func LoginVariant(home config.Home, name string, target *url.URL) string {
	if name == "" || target == nil {
		return ""
	}
	return oauth.For(string(home), name, target).LoginID()
}

// identity tells apart the callers that must not share a session: each wallet and agent.
func (c *Connector) identity() string {
	names := []string{c.Agent, c.Wallet, config.Var(wallets.NameVariable), config.Var(wallets.KeyVariable)}
	who := fmt.Appendf(nil, "%q %v", names, c.Config.DefaultWallets)
	return fmt.Sprintf("%x", sha256.Sum256(who))
}

func addSavedHeaders(target mcpcall.Server, server config.Server) error {
	for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
		if target.Header.Values(name) != nil {
			continue
		}
		header, err := ParseHeaders([]string{name + ":" + server.Headers[name]})
		if err != nil {
			return fmt.Errorf("server %s: %w", server.Name, err)
		}
		maps.Copy(target.Header, header)
	}
	return nil
}

func expandCommand(target *mcpcall.Server, server config.Server) (err error) {
	expand := func(s string) string {
		if err == nil {
			s, err = config.Expand(s)
		}
		return s
	}
	target.Command = []string{expand(server.Command)}
	target.Dir = expand(server.Cwd)
	target.Env = map[string]string{}
	for _, arg := range server.Args {
		if err == nil {
			arg, err = config.ExpandArgument(arg, server.Env)
		}
		target.Command = append(target.Command, arg)
	}
	for name, value := range server.Env {
		target.Env[name] = expand(value)
	}
	if err != nil {
		return fmt.Errorf("server %s: %w", server.Name, err)
	}
	return nil
}

func openDemo() (transport.Interface, error) {
	server, err := demo.Server()
	if err != nil {
		return nil, err
	}
	return transport.NewInProcessTransport(server), nil
}

// RememberedTools gives a server's tools as they were last listed. It never contacts or starts a server.
func (c *Connector) RememberedTools(ctx context.Context, server config.Server) []mcpcall.Tool {
	conn, err := c.Connect(server, nil)
	if err != nil {
		return nil
	}
	defer conn.Close()
	if server.Name == config.Demo {
		tools, _ := conn.Tools(ctx) // it is in this process
		return tools
	}
	return conn.CachedTools()
}

// ForURL finds the terms that the owner has saved for a URL that is fetched.
func ForURL(c *config.Config, target *url.URL) (config.Server, error) {
	server, err := c.Server(target.String())
	name, saved := c.Names()[protocol.URLEndpoint(target).Origin()]
	if saved && c.Servers[name].AllowHTTP {
		server.AllowHTTP = true // a server with no path stands for its origin
	}
	return server, err
}
