package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/server"
	"github.com/zalando/go-keyring"

	"x402.example/x402/cmd/x402/internal/keystore"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/mcpcall"
)

// fakeServer is an MCP server and its authorization server, whose refresh tokens work once.
type fakeServer struct {
	url *url.URL

	mu        sync.Mutex
	challenge string
	issued    int
}

// access is longer than a keychain entry, as JWTs often are.
func (p *fakeServer) access() string { return fmt.Sprint(strings.Repeat("t", 2*partSize), p.issued) }

func newFakeServer(t *testing.T) *fakeServer {
	keyring.MockInit()
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=unused")
	p, mux := &fakeServer{}, http.NewServeMux()
	s := httptest.NewServer(mux)
	t.Cleanup(s.Close)
	p.url, _ = url.Parse(s.URL + "/mcp")
	handle := func(path string, answer func(http.ResponseWriter, *http.Request) map[string]any) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if body := answer(w, r); body != nil {
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(body)
			}
		})
	}
	fixed := func(path string, body map[string]any) {
		handle(path, func(http.ResponseWriter, *http.Request) map[string]any { return body })
	}
	fixed("/unusual", map[string]any{"resource": p.url.String(), "authorization_servers": []string{s.URL + "/as"}})
	fixed("/.well-known/oauth-authorization-server/as", map[string]any{
		"issuer": s.URL + "/as", "authorization_endpoint": s.URL + "/authorize", "token_endpoint": s.URL + "/token",
		"registration_endpoint": s.URL + "/register", "code_challenge_methods_supported": []string{"S256"},
		"response_types_supported": []string{"code"},
	})
	fixed("/register", map[string]any{"client_id": "client"})
	handle("/authorize", func(w http.ResponseWriter, r *http.Request) map[string]any {
		p.challenge = r.FormValue("code_challenge")
		answer := map[bool]string{true: "code=granted", false: "error=invalid_scope"}[r.FormValue("scope") == "tools"]
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+answer+"&state="+r.FormValue("state"), http.StatusFound)
		return nil
	})
	handle("/token", func(w http.ResponseWriter, r *http.Request) map[string]any {
		byCode := r.FormValue("code") == "granted" &&
			transport.GenerateCodeChallenge(r.FormValue("code_verifier")) == p.challenge
		byRefresh := r.FormValue("refresh_token") == fmt.Sprint("refresh", p.issued)
		if r.FormValue("client_id") != "client" || !byCode && !byRefresh {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return nil
		}
		p.issued++
		return map[string]any{
			"access_token": p.access(), "token_type": "bearer",
			"refresh_token": fmt.Sprint("refresh", p.issued), "expires_in": 3600,
		}
	})
	tools := server.NewStreamableHTTPServer(server.NewMCPServer("s", "1", server.WithToolCapabilities(false)))
	handle("/mcp", func(w http.ResponseWriter, r *http.Request) map[string]any {
		if r.Header.Get("Authorization") == "Bearer "+p.access() {
			tools.ServeHTTP(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+s.URL+`/unusual", scope="tools"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return nil
	})
	return p
}

// browser first makes a visit with the wrong state, as another site might.
func browser(t *testing.T) func(string) {
	return func(page string) {
		u, _ := url.Parse(page)
		for _, visit := range []string{u.Query().Get("redirect_uri") + "?code=forged&state=guess", page} {
			resp, err := http.Get(visit)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
		}
	}
}

func (p *fakeServer) list(t *testing.T, account *Account) error {
	target := mcpcall.Server{Name: "acme", URL: p.url, Refused: account.Refused}
	if account.LoggedIn() {
		target.Token = account.Token
	}
	conn := mcpcall.Connect(target)
	defer conn.Close()
	_, err := conn.Tools(t.Context())
	return err
}

func wantLoginHint(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, fault.Unauthorized) || !strings.Contains(hint.Explain(err).Hint, "x402 server login acme") {
		t.Errorf("got %v", err)
	}
}

func TestLoginRenewalAndLogout(t *testing.T) {
	p, home := newFakeServer(t), t.TempDir()
	process := func() *Account { return For(home, "acme", p.url) }
	expire := func() {
		g, err := process().load(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		g.Token.ExpiresAt = time.Now()
		if err := process().save(t.Context(), g); err != nil {
			t.Fatal(err)
		}
	}
	wantLoginHint(t, p.list(t, process()))
	if err := process().Login(t.Context(), Login{Visit: browser(t)}); err != nil {
		t.Fatal(err)
	}
	if For(home, "acme", p.url.JoinPath("other")).LoggedIn() {
		t.Error("the login follows the name to another endpoint")
	}

	expire()
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() {
			if err := p.list(t, process()); err != nil {
				t.Error(err)
			}
		})
	}
	processes.Wait()
	p.mu.Lock()
	if p.issued != 2 {
		t.Errorf("%d tokens were issued, want one at login and one renewal", p.issued)
	}
	p.issued++ // revokes them
	p.mu.Unlock()
	expire()
	wantLoginHint(t, p.list(t, process()))

	if err := process().Logout(t.Context()); err != nil || process().LoggedIn() {
		t.Fatalf("still logged in: %v", err)
	}
	for i := range 4 {
		if _, err := keychain.Get(t.Context(), process().part(i)); !errors.Is(err, keystore.ErrNoSecret) {
			t.Errorf("part %d is left: %v", i, err)
		}
	}
}

func TestEachLoginHasAnIDThatOutlastsRenewals(t *testing.T) {
	p, home := newFakeServer(t), t.TempDir()
	running := For(home, "acme", p.url)
	ids := map[string]bool{running.LoginID(): true}
	for range 2 {
		if err := For(home, "acme", p.url).Login(t.Context(), Login{Visit: browser(t)}); err != nil {
			t.Fatal(err)
		}
		ids[running.LoginID()] = true
		if token, err := running.Token(t.Context()); err != nil || token != p.access() {
			t.Errorf("a running process does not use the latest login: %v", err)
		}
		if err := running.locked(t.Context(), func() error { return running.renew(t.Context()) }); err != nil {
			t.Fatal(err)
		}
		ids[running.LoginID()] = true
	}
	if len(ids) != 3 {
		t.Errorf("no login and two logins have the ids %v", ids)
	}
}

func TestRefusedLoginLeavesNothing(t *testing.T) {
	account := For(t.TempDir(), "acme", newFakeServer(t).url)
	err := account.Login(t.Context(), Login{Visit: browser(t), Scopes: []string{"admin"}})
	if !errors.Is(err, fault.Unauthorized) || !strings.Contains(err.Error(), "invalid_scope") || account.LoggedIn() {
		t.Errorf("got %v", err)
	}
}

// Otherwise a running connection, which needed no login, would fail from then on.
func TestFirstLoginThatTheKeychainRefusesLeavesNothing(t *testing.T) {
	account := For(t.TempDir(), "acme", newFakeServer(t).url)
	hasHadLogin := account.WatchLogin()
	visit := func(page string) {
		keyring.MockInitWithError(errors.New("locked"))
		browser(t)(page)
	}
	err := account.Login(t.Context(), Login{Visit: visit})
	if !errors.Is(err, fault.KeyStore) {
		t.Fatalf("got %v", err)
	}
	if hasHadLogin() {
		t.Error("it counts as a login")
	}
}

func TestAProcessThatWaitedForTheLockDoesNotUndoALogout(t *testing.T) {
	account := For(t.TempDir(), "acme", newFakeServer(t).url)
	if err := account.Login(t.Context(), Login{Visit: browser(t)}); err != nil {
		t.Fatal(err)
	}
	if err := account.Logout(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantLoginHint(t, account.locked(t.Context(), func() error { return account.reload(t.Context()) }))
	if account.LoggedIn() {
		t.Error("it counts as a login again")
	}
}

// What it bought with the token would otherwise be reused as if it had been bought with no login.
func TestALogoutReachesARunningProcess(t *testing.T) {
	p, home := newFakeServer(t), t.TempDir()
	running := For(home, "acme", p.url)
	if err := For(home, "acme", p.url).Login(t.Context(), Login{Visit: browser(t)}); err != nil {
		t.Fatal(err)
	}
	if _, err := running.Token(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := For(home, "acme", p.url).Logout(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, err := running.Token(t.Context())
	wantLoginHint(t, err)

	running.grant.Token.ExpiresAt = time.Now()
	_, err = running.Token(t.Context())
	wantLoginHint(t, err)
	if running.LoggedIn() {
		t.Error("looking for a new token has undone the logout")
	}
}
