package secret

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"x402.example/x402/internal/text"
)

// longestText is the longest string that is searched for a query or JSON of its own. A longer one is a document.
const longestText = 8 << 10

// maxInArguments bounds the secrets that one request can add to a Set, since each costs a pass over its result.
const maxInArguments = 32

var pairPattern = text.Pattern(`[\w.%\[\]-]+=[^&\s"']+`)

// formFieldPattern matches a field of a multipart form: its headers, with its name in them, and its first line.
var formFieldPattern = text.Pattern(`(form-data; name="([^"]*)"(?:.*\r\n)+?\r\n)([^\r]*)`)

// MaskArguments masks the secrets in a request's JSON: the fields that are named so, and the
// same inside a string that is a query, a form, a URL or JSON. All else stays byte for byte.
func MaskArguments(arguments []byte) []byte { return maskJSON(arguments, func(string, string) {}) }

// InArguments finds those secrets of a request's JSON that can be nothing else. The key of a record, or the signature
// of a transaction, is masked in the request too, but a result that repeats it must stay whole.
func InArguments(arguments []byte) (secrets []string) {
	maskJSON(arguments, func(name, value string) {
		if len(secrets) < maxInArguments && isCredential(name, value) {
			secrets = append(secrets, value)
		}
	})
	return secrets
}

// maskJSON is MaskArguments, and tells found of each value that it masks.
func maskJSON(arguments []byte, found func(name, value string)) []byte {
	source := bytes.NewBuffer(arguments)
	d := jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var masked []byte
	var name string
	copied := 0
	for {
		kind, length := d.StackIndex(d.StackDepth())
		isName := kind == '{' && length%2 == 0
		if d.PeekKind() != '"' {
			if _, err := d.ReadToken(); err != nil {
				break
			}
			continue
		}
		raw, err := d.ReadValue()
		if err != nil {
			break
		}
		if len(raw) > longestText && !IsName(name) {
			continue
		}
		text, _ := jsontext.AppendUnquote(nil, raw) // what is not UTF-8 is replaced
		if isName {
			name = string(text)
			continue
		}
		if safe := maskString(name, string(text), found); safe != string(text) {
			end := int(d.InputOffset())
			masked = append(masked, arguments[copied:end-len(raw)]...)
			masked, _ = jsontext.AppendQuote(masked, safe) // it is valid UTF-8
			copied = end
		}
	}
	if masked == nil {
		return arguments
	}
	return append(masked, arguments[copied:]...)
}

func maskString(name, value string, found func(name, value string)) string {
	switch {
	case Is(name, value):
		found(name, value)
		return Mask
	case strings.HasPrefix(strings.TrimSpace(value), "{") || strings.HasPrefix(strings.TrimSpace(value), "["):
		return string(maskJSON([]byte(value), found))
	case !strings.Contains(value, "="):
		return value
	}
	value = formFieldPattern().ReplaceAllStringFunc(value, func(field string) string {
		match := formFieldPattern().FindStringSubmatch(field)
		headers, name, content := match[1], match[2], match[3]
		return headers + maskString(name, content, found)
	})
	return pairPattern().ReplaceAllStringFunc(value, func(pair string) string {
		name, value := splitPair(pair)
		if !Is(name, value) && !opaque(value) {
			return pair
		}
		found(name, value)
		return pair[:strings.Index(pair, "=")+1] + Mask
	})
}
