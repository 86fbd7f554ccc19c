package oauth_test

import (
	"errors"
	"testing"

	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/oauth"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/fault"
	"x402.example/x402/mcpcall"
)

// A result is filed for reuse under the login of the moment, so that must be the one that its request is sent with.
func TestARunningConnectionTakesUpTheFirstLogin(t *testing.T) {
	home := t.TempDir()
	address, logIn := oauth.StartServer(t, home, "acme")
	connector := servers.Connector{Home: config.Home(home), Config: &config.Config{}}
	target, err := connector.Resolve(config.Server{Name: "acme", URL: address.String()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	conn := mcpcall.Connect(target)
	defer conn.Close()
	if _, err := conn.Tools(t.Context()); !errors.Is(err, fault.Unauthorized) {
		t.Fatalf("before the login: %v", err)
	}
	logIn()
	if _, err := conn.Tools(t.Context()); err != nil {
		t.Errorf("after the login: %v", err)
	}

	// It does not go on as nobody, in a session that began as somebody.
	if err := oauth.For(home, "acme", address).Logout(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := target.Token(t.Context()); !target.HasToken() || !errors.Is(err, fault.Unauthorized) {
		t.Errorf("after the logout: %v", err)
	}
}
