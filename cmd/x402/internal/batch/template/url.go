package template

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

var (
	// originPattern takes a placeholder before the path for part of the origin, where it is refused.
	originPattern = text.Pattern(`^[^/?#]*//[^/?#]*`)
	// notInPath matches what must be escaped in a path. Left to net/url, one such character
	// has the whole path escaped anew, and a cell's %2F would come out as a slash.
	notInPath = text.Pattern(`[^A-Za-z0-9\-._~!$&'()*+,;=:@/%]`)
)

func (t *Template) parseURL(target string) error {
	t.origin = originPattern().FindString(target)
	if strings.ContainsAny(t.origin, "{}") {
		return fault.Usage.New("a placeholder cannot be in the URL's host: write it after a / or a ?")
	}
	origin, err := protocol.ParseURL(t.origin)
	if err != nil {
		return err
	}

	// A column's name may have a ? or a # in it.
	rest := target[len(t.origin):]
	bare := placeholder().ReplaceAllStringFunc(rest, func(name string) string { return strings.Repeat("_", len(name)) })
	if at := strings.IndexByte(bare, '#'); at >= 0 {
		if HasPlaceholder(rest[at:]) {
			return fault.Usage.New("what follows a # in a URL is never sent: write the # as %%23")
		}
		rest, bare = rest[:at], bare[:at]
	}
	if strings.ContainsAny(bare, "{}") {
		return fault.Usage.New("the URL has a brace that is no part of a {Column}: write a plain one as %%7B or %%7D")
	}
	pathEnd := strings.IndexByte(bare+"?", '?')
	t.path, t.query = split(rest[:pathEnd], inPath), split(rest[pathEnd:], inQuery)
	t.endpoint = protocol.URLEndpoint(origin) + protocol.Endpoint(strings.TrimSuffix(rest[:pathEnd], "/"))
	for i, p := range t.path {
		if _, err := url.PathUnescape(p.literal); err != nil {
			return fault.Usage.New("the URL is malformed: %w", err)
		}
		t.path[i].literal = notInPath().ReplaceAllStringFunc(p.literal, percentEncode)
	}
	_, err = protocol.ParseURL(t.origin + bare)
	return err
}

func percentEncode(s string) string {
	var encoded strings.Builder
	for _, b := range []byte(s) {
		fmt.Fprintf(&encoded, "%%%02X", b)
	}
	return encoded.String()
}

// fillPath also refuses cells that only together, or with the text beside them, make a step up.
func (t *Template) fillPath(values rawjson.Object) (string, error) {
	path, err := fill(t.path, values)
	if err != nil {
		return "", err
	}
	if len(t.path) > 1 && hasDotSegment(path) {
		return "", fault.InvalidArguments.New("with column %q in it, the URL's path has a . or a .. that leads elsewhere",
			t.dottedColumn(values))
	}
	return path, nil
}

// dottedColumn names the cell that is likeliest to have made a dot segment.
func (t *Template) dottedColumn(values rawjson.Object) string {
	blamed := slices.IndexFunc(t.path, func(p part) bool { return hasDotSegment(url.PathEscape(asText(values[p.key()]))) })
	return t.path[max(blamed, 0)].column
}

func (p part) checkPathCell(cell string) error {
	if strings.Trim(cell, `/\`) == "" {
		return fault.InvalidArguments.New("column %q is empty, and the URL's path needs it", p.column)
	}
	return nil
}

// hasDotSegment reads a path as the laxest server would. Some decode %2F before they resolve
// "..", some decode twice, some take a backslash for a slash, and some drop what follows a semicolon.
func hasDotSegment(path string) bool {
	for range 2 {
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		name, _, _ := strings.Cut(segment, ";")
		if name == "." || name == ".." {
			return true
		}
	}
	return false
}
