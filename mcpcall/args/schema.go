// Package args builds a tool's arguments from words and files, types them by
// the tool's input schema, and checks them against it.
package args

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// maxParts bounds how many subschemas describe one value, since references can form cycles.
const maxParts = 200

// Schema is a tool's input schema, safe for concurrent use.
type Schema struct {
	root     gjson.Result
	params   []Param
	compiled func() *jsonschema.Schema
}

// Param is one argument that a schema declares.
type Param struct {
	Name        string
	Description string
	Required    bool
	// Types are the JSON types that it may have. None means any.
	Types []string
	// Choices are the only values that it may have, as JSON, if the schema lists them.
	Choices []string
	// Default is JSON, or empty.
	Default string

	// Items describes the elements of an array, or is nil.
	Items *Param
}

// Compile never fails: a schema that is missing or broken types nothing and refuses nothing.
func Compile(schema json.RawMessage) *Schema {
	s := &Schema{root: gjson.ParseBytes(schema), compiled: sync.OnceValue(func() *jsonschema.Schema { return compile(schema) })}
	required := map[string]bool{}
	for _, name := range s.root.Get("required").Array() {
		required[name.Str] = true
	}
	declared := map[string]bool{}
	for _, part := range s.parts(s.root) {
		for name, property := range part.Get("properties").ForEach {
			if !declared[name.Str] && name.Str != "" {
				p := s.describe(property, true)
				p.Name, p.Required, declared[name.Str] = name.Str, required[name.Str], true
				s.params = append(s.params, p)
			}
		}
	}
	return s
}

// Params lists the declared arguments, in the schema's order.
func (s *Schema) Params() []Param { return s.params }

func (s *Schema) param(name string) (Param, bool) {
	if i := slices.IndexFunc(s.params, func(p Param) bool { return p.Name == name }); i >= 0 {
		return s.params[i], true
	}
	return s.describe(s.root.Get("additionalProperties"), true), false
}

func (s *Schema) describe(schema gjson.Result, withItems bool) (p Param) {
	for _, part := range s.parts(schema) {
		for _, name := range part.Get("type").Array() {
			if !p.allows(name.Str) {
				p.Types = append(p.Types, name.Str)
			}
		}
		for _, choice := range part.Get("enum").Array() {
			p.Choices = append(p.Choices, choice.Raw)
		}
		if only := part.Get("const"); only.Exists() {
			p.Choices = append(p.Choices, only.Raw)
		}
		if p.Description == "" {
			p.Description = part.Get("description").Str
		}
		if p.Default == "" {
			p.Default = part.Get("default").Raw
		}
		if items := part.Get("items"); withItems && items.IsObject() {
			p.Items = new(s.describe(items, false))
		}
	}
	return p
}

func (p Param) allows(jsonType string) bool { return slices.Contains(p.Types, jsonType) }

// parts gives a schema with all that it refers to or is composed of.
func (s *Schema) parts(schema gjson.Result) []gjson.Result {
	parts := []gjson.Result{schema}
	for i := 0; i < len(parts) && len(parts) < maxParts; i++ {
		if pointer, local := strings.CutPrefix(parts[i].Get("$ref").Str, "#/"); local {
			parts = append(parts, s.at(pointer))
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			parts = append(parts, parts[i].Get(keyword).Array()...)
		}
	}
	return parts
}

func (s *Schema) at(pointer string) gjson.Result {
	pointer, _ = url.PathUnescape(pointer) // one that is malformed leads nowhere
	found := s.root
	for step := range strings.SplitSeq(pointer, "/") {
		found = found.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(step)))
	}
	return found
}
