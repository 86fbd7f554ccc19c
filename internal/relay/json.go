package relay

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
)

// Object is a JSON object whose values stay as they were written.
type Object map[string]json.RawMessage

// Members splits valid JSON. For anything but an object it gives an empty one,
// which can be added to. Of a name that is given twice, the last value counts.
func Members(data json.RawMessage) Object {
	object := Object{}
	if parsed := gjson.ParseBytes(data); parsed.IsObject() {
		for name, value := range parsed.ForEach {
			object[name.Str] = json.RawMessage(value.Raw)
		}
	}
	return object
}

// JSON joins the members again, without reading their values. It leaves out those that are empty.
func (o Object) JSON() json.RawMessage {
	parts := [][]byte{[]byte("{")}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if len(o[name]) == 0 {
			continue
		}
		if len(parts) > 1 {
			parts = append(parts, []byte(","))
		}
		parts = append(parts, Encode(name), []byte(":"), o[name])
	}
	return slices.Concat(append(parts, []byte("}"))...)
}

// Text gives a member that is a string, or "".
func (o Object) Text(name string) string { return gjson.ParseBytes(o[name]).Str }

// Array joins JSON values.
func Array(items [][]byte) json.RawMessage {
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
}

// Encode is for plain data, which cannot fail to be encoded.
func Encode(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}

// oneLine changes valid JSON in place. A line break in it can only be white space.
func oneLine(message []byte) []byte {
	for i, b := range message {
		if b == '\n' || b == '\r' {
			message[i] = ' '
		}
	}
	return message
}
