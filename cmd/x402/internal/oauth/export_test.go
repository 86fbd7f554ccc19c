package oauth

import (
	"net/url"
	"testing"
)

// StartServer starts an MCP server that wants a login, and gives a way to log in to it under a saved name.
func StartServer(t *testing.T, home, name string) (address *url.URL, logIn func()) {
	server := newFakeServer(t)
	return server.url, func() {
		if err := For(home, name, server.url).Login(t.Context(), Login{Visit: browser(t)}); err != nil {
			t.Fatal(err)
		}
	}
}
