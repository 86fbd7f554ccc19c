package fetch

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"x402.example/x402/protocol"
)

const maxRedirects = 20

// hop is where redirects have led a request, and what it has lost on the way.
type hop struct {
	Method string
	URL    string
	NoBody bool
	// Abroad says that the request has left the origin that the user named. It stays set on the way back.
	Abroad bool
}

func (r Request) start() hop { return hop{Method: r.method(), URL: spell(r.URL)} }

// spell writes what of u is sent, with the spaces that people leave in a query escaped.
func spell(u *url.URL) string {
	sent := *u
	sent.User, sent.Fragment, sent.RawQuery = nil, "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	return sent.String()
}

func (h hop) url() *url.URL {
	u, _ := url.Parse(h.URL) // spell wrote it
	return u
}

// carries reports whether one of the user's headers goes to this hop. Any header
// may be a credential, so only those known not to be cross to another origin.
func (h hop) carries(name string) bool {
	if strings.HasPrefix(name, "Content-") {
		return !h.NoBody
	}
	return !h.Abroad || slices.Contains([]string{"Accept", "Accept-Encoding", "Accept-Language", "Range", "User-Agent"}, name)
}

// redirected gives the hop to which a response points. It is false if the response is no redirect.
func (h hop) redirected(resp *http.Response) (hop, bool) {
	location, err := resp.Location()
	if err != nil || !slices.Contains([]int{301, 302, 303, 307, 308}, resp.StatusCode) {
		return h, false
	}
	if _, err := protocol.ParseURL(location.String()); err != nil {
		return h, false
	}
	here := h.url()
	h.URL = spell(location)
	h.Abroad = h.Abroad || location.Scheme != here.Scheme || !strings.EqualFold(location.Host, here.Host)
	if resp.StatusCode == http.StatusSeeOther && h.Method != http.MethodHead || resp.StatusCode < http.StatusSeeOther && h.Method == http.MethodPost {
		h.Method, h.NoBody = http.MethodGet, true
	}
	return h, true
}
