package rig

import (
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// RequireLogin puts an OAuth login in front of an MCP server until the test ends, and gives the URL to use instead.
// It lets in whoever logs in.
func RequireLogin(t testing.TB, target string) string {
	t.Helper()
	to, err := url.Parse(target)
	Check(t, err)
	routes := http.NewServeMux()
	origin, stop := Listen(routes)
	t.Cleanup(stop)

	const token = "the-access-token"
	type fields map[string]any
	for path, body := range map[string]fields{
		"/resource": {"resource": origin + to.Path, "authorization_servers": []string{origin}},
		"/.well-known/oauth-authorization-server": {
			"issuer": origin, "authorization_endpoint": origin + "/authorize", "token_endpoint": origin + "/token",
			"registration_endpoint": origin + "/register", "code_challenge_methods_supported": []string{"S256"},
			"response_types_supported": []string{"code"},
		},
		"/register": {"client_id": "client"},
		"/token":    {"access_token": token, "token_type": "bearer"},
	} {
		routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	routes.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		answer := url.Values{"code": {"granted"}, "state": {r.FormValue("state")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	})
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: to.Scheme, Host: to.Host})
	routes.HandleFunc(to.Path, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+origin+`/resource"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	})
	return origin + to.Path
}

// LogIn logs the user in to a saved server, and plays the browser too. The user needs a keyring.
func (u *User) LogIn(t testing.TB, name string) {
	t.Helper()
	login := Launch(t, u.Command("server", "login", name, "--no-browser"))
	page := strings.TrimSpace(login.Expect(`(?m)^  http\S+\n`))
	resp, err := http.Get(page)
	Check(t, err)
	resp.Body.Close()
	login.Wait().Want(0)
}
