package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// Demo is the name of the paid server inside the binary.
const Demo = string(protocol.DemoEndpoint)

// Server is an entry of mcpServers. Its URL, headers, arguments and environment may hold ${VAR}, which Expand fills in at use.
type Server struct {
	// Name is the entry's key. It is empty for a URL that was given directly.
	Name string `json:"-"`
	// Type is "sse" for the legacy transport. Any other is found out.
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	Terms
}

// Terms is how the owner has agreed to pay a server.
type Terms struct {
	SignInDomain string   `json:"siwxDomain,omitempty"`
	SignInURI    string   `json:"siwxUri,omitempty"`
	MaxValidity  Duration `json:"maxValidity,omitempty"`
	AllowHTTP    bool     `json:"allowHttp,omitempty"`
	Prepaid      bool     `json:"prepaid,omitempty"`
}

// UnmarshalJSON passes over the fields that other MCP clients keep in an entry.
func (s *Server) UnmarshalJSON(data []byte) error {
	type lenient Server
	return json.Unmarshal(data, (*lenient)(s))
}

// Duration is a length of time, written as on the command line.
type Duration time.Duration

// MarshalText writes the form that UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads any form that protocol.ParseDuration does.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := protocol.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Locate gives the server's endpoint and, if it has one, its URL.
func (s Server) Locate() (protocol.Endpoint, *url.URL, error) {
	switch {
	case s.Name == Demo:
		return protocol.DemoEndpoint, nil, nil
	case (s.Command == "") == (s.URL == ""):
		return "", nil, fault.Config.New("server %s must have either a url or a command", s.Name)
	case s.Command != "":
		return protocol.CommandEndpoint(append([]string{s.Command}, s.Args...)), nil, nil
	}
	expanded, err := s.URL, error(nil)
	if s.Name != "" { // a URL given directly may come from a stranger, and the shell has had its turn
		if expanded, err = Expand(s.URL); err != nil {
			return "", nil, err
		}
	}
	u, err := protocol.ParseURL(expanded)
	if err != nil {
		return "", nil, err
	}
	return protocol.URLEndpoint(u), u, nil
}

// Server finds a server by URL, by name, or as "demo". An empty reference means
// X402_SERVER, else the default. A URL gets the Terms of a saved server at the same endpoint.
func (c *Config) Server(reference string) (Server, error) {
	reference = strings.TrimSpace(cmp.Or(reference, Var("X402_SERVER"), c.DefaultServer))
	if reference == Demo {
		return Server{Name: Demo}, nil
	}
	if s, saved := c.Servers[reference]; saved {
		s.Name = reference
		return s, nil
	}
	switch {
	case reference == "":
		return Server{}, fault.Usage.New("no server was given").
			WithHint("Give a URL, a saved name or demo; or choose a default with `x402 server use NAME`.")
	case !strings.Contains(reference, "://"):
		reference, _, _ = strings.Cut(reference, "?")
		return Server{}, fault.Usage.New("there is no server named %q", reference).WithHint("%s", serverHint(reference))
	}
	s := Server{URL: reference}
	endpoint, _, err := s.Locate()
	if name, saved := c.Names()[endpoint]; saved {
		s.Terms = c.Servers[name].Terms
	}
	return s, err
}

// serverHint completes what looks like a URL without its scheme.
func serverHint(reference string) string {
	u, err := protocol.ParseURL("http://" + reference)
	if err != nil || u.User != nil || !strings.ContainsAny(reference, ":/") {
		return "Give a URL that starts with https://, demo, or a name from `x402 server list`."
	}
	if protocol.URLEndpoint(u).Cleartext() {
		u.Scheme = "https"
	}
	return "If it is a URL, write it as " + u.String()
}

// Endpoint identifies a server for a limit, a rule or a filter. It also takes an endpoint as listings print it.
func (c *Config) Endpoint(reference string) (protocol.Endpoint, error) {
	if reference == "" || strings.HasPrefix(reference, "stdio:") {
		return protocol.Endpoint(reference), nil
	}
	s, err := c.Server(reference)
	if err != nil {
		return "", err
	}
	endpoint, _, err := s.Locate()
	return endpoint, err
}

// Names maps each saved server's endpoint to its name, the first in alphabetical order if it has several.
func (c *Config) Names() map[protocol.Endpoint]string {
	names := map[protocol.Endpoint]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.Servers))) {
		s := c.Servers[name]
		s.Name = name
		if endpoint, _, err := s.Locate(); err == nil {
			names[endpoint] = name
		}
	}
	return names
}
