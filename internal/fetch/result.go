package fetch

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/text"
)

// KeepBytes is the longest body that is recorded with its payment. A longer one is streamed to its destination.
const KeepBytes = 4 << 20

// Result is a response as it is recorded, and as --json prints it.
type Result struct {
	Status   int         `json:"status"`
	Protocol string      `json:"protocol"`
	Headers  http.Header `json:"headers"`
	// A body that was kept is in Text or, if it is not UTF-8 text, in Binary.
	Text   *string `json:"body,omitempty"`
	Binary []byte  `json:"bodyBase64,omitempty"`
	Size   int64   `json:"bytes"`
	// SHA256 is the digest of a body that was streamed, and File is where to, if to a file.
	SHA256 string `json:"sha256,omitempty"`
	File   string `json:"file,omitempty"`
}

// IsResult tells a recorded Result from a tool's.
func IsResult(recorded json.RawMessage) bool {
	fields := rawjson.Members(recorded)
	return fields["status"] != nil && fields["protocol"] != nil && fields["bytes"] != nil && fields["content"] == nil
}

func newResult(resp *http.Response) *Result {
	return &Result{Status: resp.StatusCode, Protocol: resp.Proto, Headers: resp.Header}
}

func (r *Result) keep(body []byte) {
	if r.Size = int64(len(body)); isText(body) {
		r.Text = new(string(body))
	} else {
		r.Binary = body
	}
}

// body gives the body that was kept, or nil.
func (r *Result) body() io.Reader {
	switch {
	case r.Text != nil:
		return strings.NewReader(*r.Text)
	case r.Binary != nil:
		return strings.NewReader(string(r.Binary))
	}
	return nil
}

// good reports whether the response is the resource. A 304 says that the user has it already.
func (r *Result) good() bool { return r.Status/100 == 2 || r.Status == http.StatusNotModified }

func (r *Result) status() string {
	return strings.TrimSpace(fmt.Sprint(r.Status, " ", http.StatusText(r.Status)))
}

// head gives the status line and the headers, safe for a terminal.
func (r *Result) head() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s\n", text.Line(r.Protocol), r.status())
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		for _, value := range r.Headers[name] {
			b.WriteString(text.Line(name+": "+value) + "\n")
		}
	}
	return b.String() + "\n"
}
