package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"x402.example/x402/cmd/x402/internal/keystore"
	"x402.example/x402/fault"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

// Login says how to log in. Only Visit is needed.
type Login struct {
	// Visit sends the person to the page where they log in.
	Visit func(page string)
	// Scopes default to those that the server names.
	Scopes []string
	// ClientID and ClientSecret are for a server that does not register clients by itself.
	ClientID, ClientSecret string
	// Port is where the browser is sent back to, on loopback. 0 means any.
	Port uint16
}

// Login runs OAuth's authorization code flow with PKCE, and stores the tokens.
func (a *Account) Login(ctx context.Context, login Login) error {
	if protocol.URLEndpoint(a.server).Cleartext() {
		return fault.Insecure.New("a token sent to %s over http:// could be read on the way", a.name)
	}
	if _, err := keychain.Get(ctx, a.part(0)); err != nil && !errors.Is(err, keystore.ErrNoSecret) {
		return fault.Of(err).WithHint(`Tokens are kept only in the keychain; without one, ` +
			`add the server with -H 'Authorization: Bearer ${TOKEN}'`)
	}
	g := &grant{}
	var err error
	g.Challenge, err = a.challenge(ctx)
	if err != nil {
		return err
	}
	demand := a.demand()
	if parseChallenge(g.Challenge).Metadata == "" {
		g.Challenge = append(g.Challenge, demand.Challenge...)
	}
	provider, err := a.discover(ctx, g.Challenge)
	if err != nil {
		return failed(ctx, "finding where to log in", err)
	}
	g.Location = provider.location
	previous := a.previousGrant(ctx, provider)
	g.Scopes = login.Scopes
	if len(g.Scopes) == 0 {
		g.Scopes = provider.scopesFor(g.Challenge, previous, demand)
	}
	g.chooseClient(login, previous)

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", g.Port))
	if err != nil {
		return fault.Local.New("cannot listen for the browser: %w", err)
	}
	defer listener.Close()
	tokens := transport.NewMemoryTokenStore()
	h := provider.handler(g, transport.OAuthConfig{
		RedirectURI: "http://" + listener.Addr().String() + "/callback",
		Scopes:      g.Scopes,
		TokenStore:  tokens,
	})
	if g.ClientID == "" {
		if err := h.RegisterClient(ctx, "x402"); err != nil {
			return failed(ctx, "registering with the server", err).
				WithHint("If the server gave you a client id, pass it with --client-id.")
		}
	}
	if err := authorize(ctx, h, listener, login.Visit); err != nil {
		return failed(ctx, "logging in", err)
	}
	token, err := tokens.GetToken(ctx)
	if err != nil {
		return err
	}
	g.Token = *token
	g.ClientID, g.ClientSecret = h.GetClientID(), h.GetClientSecret()
	g.AuthMethod = h.GetTokenEndpointAuthMethod()
	if err := a.saveLogin(ctx, g); err != nil {
		return err
	}
	a.forgetDemand()
	return nil
}

// saveLogin stores the grant of a new login, which gets a LoginID of its own.
func (a *Account) saveLogin(ctx context.Context, g *grant) error {
	if !a.LoggedIn() {
		if err := a.saveFirst(ctx, g); err != nil {
			return err
		}
	}
	return a.locked(ctx, func() error {
		if err := a.save(ctx, g); err != nil {
			return err
		}
		return os.Chtimes(a.marker, time.Time{}, time.Now())
	})
}

// saveFirst makes the marker only once the keychain has taken the grant, since running connections act on it at once.
// There is no lock until then, so the caller saves the grant again under it.
func (a *Account) saveFirst(ctx context.Context, g *grant) error {
	if err := a.save(ctx, g); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(a.marker), 0o700); err != nil {
		return err
	}
	return os.WriteFile(a.marker, nil, 0o600)
}

// previousGrant gives the login that is being replaced. It is empty if there is none, or if it is
// from another provider, which must learn nothing of that one's client.
func (a *Account) previousGrant(ctx context.Context, p *provider) *grant {
	g, err := a.load(ctx)
	if err != nil || g.Token.Issuer != p.metadata.Issuer {
		return &grant{}
	}
	return g
}

// chooseClient takes the client that the person has named, now or at the previous login.
// Without one, it leaves the id empty.
func (g *grant) chooseClient(login Login, previous *grant) {
	g.ClientID, g.ClientSecret, g.Port = login.ClientID, login.ClientSecret, login.Port
	if g.ClientID == "" && previous.OwnClient {
		g.ClientID, g.ClientSecret = previous.ClientID, previous.ClientSecret
		g.Port = cmp.Or(login.Port, previous.Port)
	}
	g.OwnClient = g.ClientID != ""
}

// scopesFor chooses what to ask for. A demand for more adds to the previous login's scopes, so that none is lost.
func (p *provider) scopesFor(challenge []string, previous *grant, d demand) []string {
	const offlineAccess = "offline_access" // without it, some providers give no refresh token
	scopes := parseChallenge(challenge).Scopes
	if len(scopes) == 0 {
		scopes = p.scopes
	}
	held := union(previous.Scopes, strings.Fields(previous.Token.Scope))
	if len(d.Scopes) > 0 && len(held) > 0 {
		scopes = held
	}
	scopes = union(scopes, d.Scopes)
	// Alone, it would take the place of the provider's default scopes.
	if len(scopes) > 0 && slices.Contains(p.metadata.ScopesSupported, offlineAccess) {
		scopes = union(scopes, []string{offlineAccess})
	}
	return scopes
}

func failed(ctx context.Context, step string, err error) *fault.Error {
	if ctx.Err() != nil {
		return fault.Unauthorized.New("gave up %s: %w", step, ctx.Err())
	}
	return fault.Unauthorized.New("%s failed: %s", step, text.Short(err.Error(), 300))
}

// authorize sends the person to the server's page, and trades the code that comes back for tokens.
func authorize(ctx context.Context, h *transport.OAuthHandler, listener net.Listener, visit func(string)) error {
	state, verifier := rand.Text(), rand.Text()+rand.Text()
	page, err := h.GetAuthorizationURL(ctx, state, transport.GenerateCodeChallenge(verifier))
	if err != nil {
		return err
	}
	// The page goes to the system's opener, which would run much besides a browser.
	if !isSecure(page) {
		return errors.New("the server's login page is not an https:// URL")
	}
	if endpoint, query, found := strings.Cut(page, "?"); found { // mcp-go adds its "?" even to an endpoint with a query
		page = endpoint + "?" + strings.Replace(query, "?", "&", 1)
	}
	done := make(chan error, 1)
	callback := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state { // any page can send a browser here
			http.NotFound(w, r)
			return
		}
		err := h.ProcessAuthorizationCallback(ctx, r.URL.Query(), verifier)
		if err != nil {
			http.Error(w, "x402 could not log in. The terminal says why.", http.StatusBadRequest)
		} else {
			fmt.Fprintln(w, "x402 is logged in. You can close this page.")
		}
		select {
		case done <- err:
		default:
		}
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(callback)}
	go server.Serve(listener) //nolint:errcheck // it ends when it is shut down
	defer func() {
		finishing, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		_ = server.Shutdown(finishing) // lets the page reach the browser
	}()
	visit(page)
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
