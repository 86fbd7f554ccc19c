package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"
)

func TestTokensThatARefusalQuotesGoNoFurther(t *testing.T) {
	const access, refresh, clientSecret = "an-access-token", "a-refresh-token", "a-client-secret"
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":"Invalid refresh token: %s, %s"}`,
			r.FormValue("refresh_token"), clientSecret)
	}))
	defer provider.Close()
	metadata := strings.Replace(endpoints, "HOST/o/token", provider.URL, 1) + "}"
	s := newSite(t, `Bearer error_description="Invalid access token: `+access+`"`,
		map[string]string{rootResource: resourceAt("HOST", ""), rootProvider: metadata})
	account := s.account()
	token := transport.Token{AccessToken: access, RefreshToken: refresh, Issuer: "http://" + s.url.Host}
	stored := &grant{Token: token, ClientID: "mine", ClientSecret: clientSecret}
	if err := account.saveLogin(t.Context(), stored); err != nil {
		t.Fatal(err)
	}

	wantLoginHint(t, s.call(t))
	demand, err := os.ReadFile(account.demandFile())
	if err != nil || strings.Contains(string(demand), access) {
		t.Errorf("the file holds %s, error %v", demand, err)
	}

	account.grant = stored
	said := fmt.Sprint(account.renew(t.Context()))
	if !strings.Contains(said, "Invalid refresh token: ***, ***") {
		t.Error(said)
	}
}
