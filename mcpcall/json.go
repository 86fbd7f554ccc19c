package mcpcall

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"x402.example/x402/internal/text"
)

// object is a JSON object whose values stay as they were written.
type object map[string]json.RawMessage

// members splits a JSON object in one pass, without copying its values. For
// anything else it gives false, and an empty object that can be added to.
func members(data []byte) (object, bool) {
	fields := object{}
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if start, err := d.ReadToken(); err != nil || start.Kind() != '{' {
		return fields, false
	}
	for {
		token, err := d.ReadToken()
		if err != nil {
			return object{}, false
		}
		if token.Kind() == '}' {
			return fields, true
		}
		name := token.String()
		value, err := d.ReadValue()
		if err != nil {
			return object{}, false
		}
		end := int(d.InputOffset())
		fields[name] = data[end-len(value) : end : end]
	}
}

// encode is for values that cannot fail: plain data, and JSON that is known to be valid.
func encode(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}

// quote makes a server's words fit into an error message.
func quote(said string) string { return text.Short(said, 1000) }
