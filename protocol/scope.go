package protocol

import (
	"net"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/net/idna"

	"x402.example/x402/fault"
)

// Endpoint identifies a server, however its URL was spelled. It leaves out the
// user name and the query: they may hold secrets, and changing them must not
// get round a limit.
type Endpoint string

// DemoEndpoint is the paid server inside the binary.
const DemoEndpoint Endpoint = "demo"

// CommandEndpoint identifies a server that is started as a child process.
func CommandEndpoint(command []string) Endpoint {
	return Endpoint("stdio:" + shellescape.QuoteCommand(command))
}

// ParseURL reads an http or https URL. Its errors leave the URL out, as it may hold a secret.
func ParseURL(s string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(s))
	switch {
	case err != nil:
		return nil, fault.Usage.New("the URL is malformed: %w", err.(*url.Error).Err) //nolint:errorlint // Parse returns no other type
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fault.Usage.New("the URL must start with https:// or http://")
	case u.Hostname() == "":
		return nil, fault.Usage.New("the URL has no host")
	}
	return u, nil
}

// URLEndpoint identifies the server at a URL.
func URLEndpoint(u *url.URL) Endpoint {
	host := strings.ToLower(u.Hostname())
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii
	}
	host = strings.TrimSuffix(host, ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String()
	}
	if host == "localhost" || host == "::1" {
		host = "127.0.0.1"
	}
	usual := map[string]int{"http": 80, "https": 443}[u.Scheme]
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		port = usual
	}
	host = strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(port)), ":"+strconv.Itoa(usual))
	clean := url.URL{Scheme: u.Scheme, Host: host, Path: strings.TrimSuffix(path.Clean("/"+u.Path), "/")}
	return Endpoint(clean.String())
}

// Origin is the endpoint without its path.
func (e Endpoint) Origin() Endpoint {
	if parts := strings.SplitN(string(e), "/", 4); len(parts) == 4 && e.isURL() {
		return Endpoint(strings.Join(parts[:3], "/"))
	}
	return e
}

// IsOrigin reports whether the endpoint is a URL with no path.
func (e Endpoint) IsOrigin() bool { return e.isURL() && e == e.Origin() }

func (e Endpoint) isURL() bool {
	return strings.HasPrefix(string(e), "http://") || strings.HasPrefix(string(e), "https://")
}

// Cleartext reports whether others on the network could read what is sent to the endpoint.
func (e Endpoint) Cleartext() bool {
	if !strings.HasPrefix(string(e), "http:") {
		return false
	}
	u, err := url.Parse(string(e))
	return err != nil || !net.ParseIP(u.Hostname()).IsLoopback()
}

// Scope says who buys what from whom. In a limit or a rule, an empty field means any.
type Scope struct {
	Server Endpoint `json:"server"`
	Tool   string   `json:"tool"`
	Agent  string   `json:"agent"`
}

// Covers reports whether a limit or rule with scope s binds a purchase.
// A server with no path covers everything at that origin.
func (s Scope) Covers(purchase Scope) bool {
	return (s.Server == "" || s.Server == purchase.Server || s.Server == purchase.Server.Origin()) &&
		(s.Tool == "" || s.Tool == purchase.Tool) &&
		(s.Agent == "" || s.Agent == purchase.Agent)
}

// Flags spells the scope as the command line takes it.
func (s Scope) Flags() (flags []string) {
	for _, f := range [][2]string{{"--server", string(s.Server)}, {"--tool", s.Tool}, {"--agent", s.Agent}} {
		if f[1] != "" {
			flags = append(flags, f[:]...)
		}
	}
	return flags
}

func (s Scope) String() string {
	var parts []string
	for flags := s.Flags(); len(flags) > 0; flags = flags[2:] {
		parts = append(parts, flags[0][2:]+" "+flags[1])
	}
	return strings.Join(parts, ", ")
}
