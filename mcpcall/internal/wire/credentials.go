package wire

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/secret"
)

// maxRefusalBytes is how much of a refusal is read to see who wrote it.
const maxRefusalBytes = 64 << 10

// sendWithToken sends a request with the bearer token, if there is one.
// If the server turns the token away and there is a new one, it sends the request once more.
func (i interceptor) sendWithToken(x *exchange, req *http.Request) (*http.Response, error) {
	token, err := i.authorize(x, req)
	if err != nil {
		return nil, httponce.NotSent(err)
	}
	resp, err := i.sendWithCookies(x, req.Clone(req.Context()))
	if err != nil {
		return nil, err
	}
	refused := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	if !refused || i.config.Refused == nil {
		return resp, nil
	}
	renewed := i.config.Refused(x.ctx, token, resp)
	if !renewed {
		return resp, nil
	}
	toolMayHaveRun := x.Method == string(mcp.MethodToolsCall) && mayBeFromTool(x, resp)
	if toolMayHaveRun {
		return resp, nil
	}
	resp.Body.Close()
	if req.GetBody != nil {
		req.Body, _ = req.GetBody() // it is in memory
	}
	if _, err := i.authorize(x, req); err != nil {
		return nil, err
	}
	resp, err = i.sendWithCookies(x, req)
	return resp, AfterSending(err)
}

// authorize sets the request's bearer token, if there is one.
func (i interceptor) authorize(x *exchange, req *http.Request) (token string, err error) {
	if i.config.Token == nil {
		return "", nil
	}
	if i.config.HasToken != nil && !i.config.HasToken() {
		return "", nil
	}
	token, err = i.config.Token(x.ctx)
	if err != nil {
		return "", err
	}
	x.addSecrets(token)
	req.Header.Set("Authorization", "Bearer "+token)
	return token, nil
}

// mayBeFromTool reports whether a 401 or 403 is a reply to the call that asks for no token.
// A tool may pass on such a status from a service that it uses.
func mayBeFromTool(x *exchange, resp *http.Response) bool {
	if resp.Header.Get("WWW-Authenticate") != "" {
		return false
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, maxRefusalBytes))
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return err != nil || len(start) == maxRefusalBytes || parseID(jsonrpc.Parse(jsonrpc.Trim(start)).ID) == x.id
}

// sendWithCookies gives the server back its cookies, and keeps those that it sets from going any further.
func (i interceptor) sendWithCookies(x *exchange, req *http.Request) (*http.Response, error) {
	sent := i.config.Cookies.addTo(req)
	x.addSecrets(cookieSecrets(sent)...)
	resp, err := i.config.Do(req)
	if err != nil {
		return nil, err
	}
	received := i.config.Cookies.store(req.URL, resp.Cookies())
	x.addSecrets(cookieSecrets(received)...)
	resp.Header.Del("Set-Cookie")
	return resp, nil
}

// cookieSecrets leaves out a short setting such as locale=en-US, which a paid result may hold in its own right.
func cookieSecrets(pairs []string) []string {
	const shortestID = 8
	isSetting := func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return len(value) < shortestID && !secret.IsName(name)
	}
	return secret.InHeader(http.Header{"Cookie": slices.DeleteFunc(pairs, isSetting)})
}
