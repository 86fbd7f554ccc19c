// Package oauth logs in to MCP servers, and keeps their tokens in the keychain.
package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/mark3labs/mcp-go/client/transport"

	"x402.example/x402/cmd/x402/internal/keystore"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/internal/secret"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

const (
	// partSize fits one keychain entry on every system. A grant often takes several.
	partSize = 2000
	// renewAhead keeps a token from expiring between a challenge and its payment.
	renewAhead = time.Minute
	lockPoll   = 5 * time.Millisecond
)

var keychain = keystore.Keychain{Service: "x402-oauth"}

// grant is all that a login leaves behind.
type grant struct {
	Token        transport.Token `json:"token"`
	ClientID     string          `json:"clientId"`
	ClientSecret string          `json:"clientSecret,omitempty"`
	AuthMethod   string          `json:"authMethod,omitempty"`
	// Challenge is the server's WWW-Authenticate, which says where its metadata is.
	Challenge []string `json:"challenge,omitempty"`
	// Location is empty in a grant of an earlier release.
	Location location `json:"location,omitzero"`
	// Scopes are those that the login asked for.
	Scopes []string `json:"scopes,omitempty"`
	// OwnClient says that the person gave the client's id, which goes with Port.
	OwnClient bool   `json:"ownClient,omitempty"`
	Port      uint16 `json:"port,omitempty"`
}

func (g *grant) usable() bool {
	margin := min(renewAhead, time.Duration(g.Token.ExpiresIn)*time.Second/2)
	return g.Token.ExpiresAt.IsZero() || time.Until(g.Token.ExpiresAt) > margin
}

// mask takes the grant's secrets out of a provider's words, which may repeat what it has refused.
func (g *grant) mask(said string) string {
	return secret.NewSet([]string{g.Token.AccessToken, g.Token.RefreshToken, g.ClientSecret}).MaskText(said)
}

// Account is the login to one saved server. It is safe for concurrent use, and across processes.
type Account struct {
	name   string
	server *url.URL
	entry  string
	// marker is an empty file that says there is a login, which spares other servers
	// a visit to the keychain. It is locked while the grant is read or replaced. Its time is that of the login.
	marker string

	mu    sync.Mutex
	grant *grant
	// grantOf is the LoginID under which grant was read.
	grantOf string
	// lastForcedRenewal is when a token was last renewed because the server had refused it.
	lastForcedRenewal time.Time
}

// For gives the account of a server. A token belongs to its name and its endpoint, so it never follows a changed URL.
func For(home, name string, server *url.URL) *Account {
	home, _ = filepath.Abs(home) // on failure the entry is merely less particular
	sum := sha256.Sum256([]byte(home + "\x00" + name + "\x00" + string(protocol.CleanEndpoint(server))))
	id := hex.EncodeToString(sum[:8])
	return &Account{name: name, server: server, entry: name + "-" + id, marker: filepath.Join(home, "logins", id)}
}

// LoggedIn reports whether there is a login, without touching the keychain.
func (a *Account) LoggedIn() bool {
	_, err := os.Stat(a.marker)
	return err == nil
}

// WatchLogin gives a function that reports whether there is a login, or has been one since this call.
// A connection that has had one must fail after a logout, and not go on as nobody.
func (a *Account) WatchLogin() (hasHadLogin func() bool) {
	var seen atomic.Bool
	seen.Store(a.LoggedIn())
	return func() bool {
		if !seen.Load() && a.LoggedIn() {
			seen.Store(true)
		}
		return seen.Load()
	}
}

// LoginID changes with each login, which may be another person's, and not with a renewal. It is empty if there is none.
// It does not touch the keychain.
func (a *Account) LoginID() string {
	info, err := os.Stat(a.marker)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10)
}

// Token gives an access token, renewed if it is about to expire.
func (a *Account) Token(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	login := a.LoginID()
	if login == "" {
		return "", a.loginAgain("was ended by a logout")
	}
	if a.grant == nil || !a.grant.usable() || login != a.grantOf {
		// A refresh token may work only once, so processes take turns, and each reads what the last one left.
		if err := a.locked(ctx, func() error { return a.reload(ctx) }); err != nil {
			return "", err
		}
		a.grantOf = login
	}
	return a.grant.Token.AccessToken, nil
}

// reload reads the grant from the keychain, and renews it if it is about to expire.
func (a *Account) reload(ctx context.Context) (err error) {
	a.grant, err = a.load(ctx)
	if err != nil {
		return err
	}
	if a.grant.usable() {
		return nil
	}
	return a.renew(ctx)
}

func (a *Account) renew(ctx context.Context) error {
	if a.grant.Token.RefreshToken == "" {
		return a.loginAgain("has expired")
	}
	token, err := a.refresh(ctx)
	if err != nil {
		return a.loginAgain("could not be renewed: " + text.Short(a.grant.mask(err.Error()), 200))
	}
	a.grant.Token = *token
	return a.save(context.WithoutCancel(ctx), a.grant)
}

func (a *Account) refresh(ctx context.Context) (*transport.Token, error) {
	g := a.grant
	if g.Location.Resource == "" {
		provider, err := a.discover(ctx, g.Challenge)
		if err != nil {
			return nil, err
		}
		g.Location = provider.location
	}
	h := g.Location.handler(g, transport.OAuthConfig{})
	if _, err := secureMetadata(ctx, h); err != nil { // it may have changed since the login
		return nil, err
	}
	return h.RefreshToken(ctx, g.Token.RefreshToken)
}

func (a *Account) loginAgain(why string) error {
	return fault.Unauthorized.New("the login to %s %s", a.name, why).
		WithHintCommand("Run: ", hint.Command("server", "login", a.name))
}

// Logout forgets the login, if there is one.
func (a *Account) Logout(ctx context.Context) error {
	a.forgetDemand()
	if !a.LoggedIn() {
		return nil
	}
	if err := a.locked(ctx, func() error { return a.deleteFrom(ctx, 0) }); err != nil {
		return err
	}
	return os.Remove(a.marker)
}

// locked runs f under the marker's lock. It never makes the marker, which would count as a login.
func (a *Account) locked(ctx context.Context, f func() error) error {
	lock := flock.New(a.marker, flock.SetFlag(os.O_RDONLY))
	_, err := lock.TryLockContext(ctx, lockPoll)
	if errors.Is(err, os.ErrNotExist) {
		return a.loginAgain("was ended by a logout")
	}
	if err != nil {
		return fault.KeyStore.New("waiting for another process to renew the login: %w", err)
	}
	defer lock.Close()
	return f()
}

func (a *Account) part(i int) string { return a.entry + "-" + strconv.Itoa(i) }

// more ends each part but the last. It is not a character of base64.
const more = "."

func (a *Account) load(ctx context.Context) (*grant, error) {
	var encoded string
	for i, unfinished := 0, true; unfinished; i++ {
		part, err := keychain.Get(ctx, a.part(i))
		if errors.Is(err, keystore.ErrNoSecret) {
			return nil, a.loginAgain("is gone from the keychain")
		}
		if err != nil {
			return nil, err
		}
		encoded, unfinished = strings.CutSuffix(encoded+part, more)
	}
	var g grant
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(data, &g)
	}
	if err != nil {
		return nil, a.loginAgain("is damaged")
	}
	return &g, nil
}

func (a *Account) save(ctx context.Context, g *grant) error {
	data, err := json.Marshal(g)
	if err != nil {
		return err
	}
	parts := slices.Collect(slices.Chunk([]byte(base64.StdEncoding.EncodeToString(data)), partSize))
	for i, part := range parts {
		if i < len(parts)-1 {
			part = append(part, more...)
		}
		if err := keychain.Set(ctx, a.part(i), string(part)); err != nil {
			return err
		}
	}
	return a.deleteFrom(ctx, len(parts))
}

func (a *Account) deleteFrom(ctx context.Context, first int) error {
	for i := first; ; i++ {
		_, err := keychain.Get(ctx, a.part(i))
		if errors.Is(err, keystore.ErrNoSecret) {
			return nil
		}
		if err == nil {
			err = keychain.Delete(ctx, a.part(i))
		}
		if err != nil {
			return err
		}
	}
}
