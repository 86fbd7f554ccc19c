package mcpcall

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/pay"
)

// requestErrors blame one request, though a stateless server gives them status 400 or 404.
var requestErrors = []int{mcp.INVALID_PARAMS, mcp.METHOD_NOT_FOUND, mcp.HEADER_MISMATCH, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, mcp.URL_ELICITATION_REQUIRED}

// doorStatuses are how a server turns away a transport or version that it does not speak.
var doorStatuses = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}

// lost reports whether resp turns away the session itself, and so says that the request was not run.
func (s *session) lost(resp *Response) bool {
	switch {
	case resp.heard():
		return false
	case s.id != "" && (resp.Status == http.StatusNotFound || resp.Status == http.StatusBadRequest && resp.blamesSession()):
		return true
	case s.proven.Load():
		return false
	case resp.Error != nil && resp.Error.Code == mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return true
	case resp.Error != nil && slices.Contains(requestErrors, resp.Error.Code):
		return false
	case s.stream != nil:
		return resp.blamesSession()
	}
	return slices.Contains(doorStatuses, resp.Status)
}

// doubtful reports whether a failure may be the session's. Servers turn away one that they have
// forgotten with any status or none, and keeping it would fail every later call too.
func (s *session) doubtful(resp *Response, err error) bool {
	switch {
	case errors.Is(err, pay.ErrNotSent) || resp != nil && resp.heard():
		return false
	case s.id != "" && !s.proven.Load():
		return true
	case resp == nil || resp.Status < http.StatusMultipleChoices:
		return false
	case s.id != "":
		return resp.blamesSession()
	}
	return !s.proven.Load() && (err != nil || resp.Status >= http.StatusInternalServerError)
}

// heard reports whether the response is about the request: a result, a demand for payment or a receipt.
func (r *Response) heard() bool {
	if r.Result != nil || r.demandsPayment() || r.findReceipt() != nil {
		return true
	}
	challenge, err := inError(r, nil)
	return challenge != nil || err != nil
}

// blamesSession leaves out internal errors, which are a tool's own and may be about sessions of another kind.
func (r *Response) blamesSession() bool {
	said := string(r.Body)
	if r.Error != nil {
		if said = r.Error.Message; r.Error.Code == mcp.INTERNAL_ERROR && r.Status < http.StatusBadRequest {
			return false
		}
	}
	said = strings.ToLower(said)
	return strings.Contains(said, "session") || strings.Contains(said, "initializ")
}
