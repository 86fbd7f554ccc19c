package args

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"x402.example/x402/fault"
	"x402.example/x402/internal/suggest"
	"x402.example/x402/internal/text"
)

const (
	maxProblems = 5
	missing     = " is missing"
)

// compile gives nil for a schema that cannot be used.
func compile(schema json.RawMessage) *jsonschema.Schema {
	const name = "mcp:///input"
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // a server's $ref must reach neither the network nor our files
	c.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
		if re, err := regexp.Compile(pattern); err == nil {
			return re, nil
		}
		return regexp.MustCompile(""), nil // Go has no look-around; the rest of the schema is still worth checking
	})
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil || c.AddResource(name, doc) != nil {
		return nil
	}
	compiled, _ := c.Compile(name)
	return compiled
}

// Validate checks arguments against the schema. Its fault.InvalidArguments names each argument at fault.
func (s *Schema) Validate(arguments json.RawMessage) error { return s.validate(arguments, true) }

// ValidateOne checks one argument, whichever others are missing.
func (s *Schema) ValidateOne(name string, value json.RawMessage) error {
	arguments, err := json.Marshal(map[string]json.RawMessage{name: value})
	if err != nil {
		return err
	}
	return s.validate(arguments, false)
}

func (s *Schema) validate(arguments json.RawMessage, whole bool) (err error) {
	defer func() {
		if recover() != nil { // the validator panics on a number such as 1e9999999
			err = fault.InvalidArguments.New("a number in the arguments, or in the tool's schema, is too large to check")
		}
	}()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(arguments))
	if err != nil {
		return fault.InvalidArguments.New("the arguments are not valid JSON: %w", err)
	}
	if s.compiled() == nil {
		return nil
	}
	failure, failed := errors.AsType[*jsonschema.ValidationError](s.compiled().Validate(value))
	if !failed {
		return nil
	}
	problems := s.problems(failure, arguments)
	isMissing := func(problem string) bool { return strings.HasSuffix(problem, missing) }
	if !whole {
		problems = slices.DeleteFunc(problems, isMissing)
	} else if slices.ContainsFunc(problems, isMissing) {
		problems = append(problems, s.Undeclared(arguments)...) // one may be the other, misspelled
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	if problems = slices.Compact(problems); len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	return fault.InvalidArguments.New("%s", strings.Join(problems, "; "))
}

func (s *Schema) problems(e *jsonschema.ValidationError, arguments json.RawMessage) (all []string) {
	within := func(name string) string { return strings.Join(append(slices.Clip(e.InstanceLocation), name), ".") }
	subject := "the arguments"
	if len(e.InstanceLocation) > 0 {
		subject = fmt.Sprintf("argument %.80q", strings.Join(e.InstanceLocation, "."))
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range k.Missing {
			all = append(all, fmt.Sprintf("argument %.80q", within(name))+missing)
		}
		return all
	case *kind.AdditionalProperties:
		for _, name := range k.Properties {
			all = append(all, s.unknown(within(name)))
		}
		return all
	case *kind.Type:
		given := gjson.ParseBytes(arguments)
		for _, step := range e.InstanceLocation {
			given = given.Get(gjson.Escape(step))
		}
		return []string{fmt.Sprintf("%s must be of type %s, not %s", subject, strings.Join(k.Want, " or "), text.Short(given.Raw, 40))}
	}
	for _, cause := range e.Causes {
		// That an optional value could also have been null only confuses.
		if k, ok := cause.ErrorKind.(*kind.Type); ok && len(e.Causes) > 1 && slices.Equal(k.Want, []string{"null"}) {
			continue
		}
		all = append(all, s.problems(cause, arguments)...)
	}
	if len(all) == 0 {
		all = []string{subject + ": " + text.Short(e.ErrorKind.LocalizedString(message.NewPrinter(language.English)), 300)}
	}
	return all
}

// open reports whether the schema lists its arguments but says nothing of others.
func (s *Schema) open() bool {
	return len(s.params) > 0 && !s.root.Get("additionalProperties").Exists() && !s.root.Get("patternProperties").Exists()
}

// Undeclared describes each argument that the schema neither lists nor forbids. Most are slips of the hand.
func (s *Schema) Undeclared(arguments json.RawMessage) (notes []string) {
	if !s.open() {
		return nil
	}
	for name := range gjson.ParseBytes(arguments).ForEach {
		if _, declared := s.param(name.Str); !declared {
			notes = append(notes, s.unknown(name.Str))
		}
	}
	return notes
}

func (s *Schema) unknown(name string) string {
	names := make([]string, len(s.params))
	for i, p := range s.params {
		names[i] = p.Name
	}
	return fmt.Sprintf("the tool has no argument %.80q%s", name, suggest.Near(name, names))
}
