// Package template makes an HTTP request for each row of a batch, from a URL and a body with {Column} placeholders.
// A cell is escaped for where it lands, and can change neither the host nor which resource the path is under.
package template

import (
	"encoding/json"
	"net/url"
	"strings"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

// placeholder matches a column's name in braces. The braces of JSON have a quote or a space next to them.
var placeholder = text.Pattern(`\{[^{}"\s\\](?:[^{}"\n\\]*[^{}"\s\\])?\}`)

// place is where a cell lands.
type place int

const (
	inPath place = iota
	inQuery
	inForm
	inJSONString
	asJSONValue
	inXML
	inText
)

// part is a literal text, and then the cell of a column. The last part of a text has no column.
type part struct {
	literal, column string
	place           place
}

// key is the cell's name among a row's arguments. One that is a JSON value is typed, and so is another argument.
func (p part) key() string {
	if p.place == asJSONValue {
		return p.column + "\nvalue"
	}
	return p.column
}

// split cuts a text at its placeholders.
func split(s string, at place) (parts []part) {
	end := 0
	for _, span := range placeholder().FindAllStringIndex(s, -1) {
		parts = append(parts, part{literal: s[end:span[0]], column: s[span[0]+1 : span[1]-1], place: at})
		end = span[1]
	}
	return append(parts, part{literal: s[end:], place: at})
}

// HasPlaceholder reports whether a text names a column.
func HasPlaceholder(s string) bool { return placeholder().MatchString(s) }

// Template is a request with placeholders. It is safe for concurrent use.
type Template struct {
	// origin is the URL up to its path. The query includes its question mark.
	origin            string
	path, query, body []part
	endpoint          protocol.Endpoint
	isJSON            bool
}

// Request is a template with a row's cells in it.
type Request struct{ URL, Body string }

// Parse reads a URL, and a body that is empty if there is none.
func Parse(target, body, contentType string) (*Template, error) {
	t := &Template{}
	if err := t.parseURL(strings.TrimSpace(target)); err != nil {
		return nil, err
	}
	if err := t.parseBody(body, contentType); err != nil {
		return nil, err
	}
	if len(t.Columns()) == 0 {
		return nil, fault.Usage.New("no tool was given, and the URL has no {Column} for the rows to fill in").
			WithHint("Name a tool after an MCP server, or write a URL such as 'https://api.example.com/find?q={Place}'.")
	}
	return t, nil
}

// Endpoint stands for those of all the rows: it has the path with its placeholders.
func (t *Template) Endpoint() protocol.Endpoint { return t.endpoint }

func (t *Template) cells() (cells []part) {
	for _, parts := range [][]part{t.path, t.query, t.body} {
		for _, p := range parts {
			if p.column != "" {
				cells = append(cells, p)
			}
		}
	}
	return cells
}

// Columns says which column gives each of the arguments that Fill takes.
func (t *Template) Columns() map[string]string {
	columns := map[string]string{}
	for _, p := range t.cells() {
		columns[p.key()] = p.column
	}
	return columns
}

// Schema says how text from a spreadsheet is typed, for the arguments that Fill takes.
func (t *Template) Schema() json.RawMessage {
	properties := rawjson.Object{}
	for _, p := range t.cells() {
		properties[p.key()] = json.RawMessage(`{"type":"string"}`)
		if p.place == asJSONValue {
			properties[p.key()] = json.RawMessage(`{"type":["number","boolean","null"]}`)
		}
	}
	return rawjson.Object{"properties": properties.JSON()}.JSON()
}

// Fill makes a row's request. Its error names the cell that cannot go where it is put.
func (t *Template) Fill(arguments json.RawMessage) (Request, error) {
	values := rawjson.Members(arguments)
	if err := t.checkNotEmpty(values); err != nil {
		return Request{}, err
	}
	path, err := t.fillPath(values)
	if err != nil {
		return Request{}, err
	}
	query, err := fill(t.query, values)
	if err != nil {
		return Request{}, err
	}
	body, err := fill(t.body, values)
	if err != nil {
		return Request{}, err
	}
	if t.isJSON && !json.Valid([]byte(body)) {
		return Request{}, fault.InvalidArguments.New("with this row's cells, the body is not valid JSON")
	}
	return Request{URL: t.origin + path + query, Body: body}, nil
}

// checkNotEmpty refuses a row that gives the template nothing at all.
func (t *Template) checkNotEmpty(values rawjson.Object) error {
	cells := t.cells()
	for _, p := range cells {
		if asText(values[p.key()]) != "" {
			return nil
		}
	}
	return fault.InvalidArguments.New("column %q is empty", cells[0].column)
}

func fill(parts []part, values rawjson.Object) (string, error) {
	var filled strings.Builder
	for _, p := range parts {
		filled.WriteString(p.literal)
		if p.column == "" {
			continue
		}
		escaped, err := p.escape(values[p.key()])
		if err != nil {
			return "", err
		}
		filled.WriteString(escaped)
	}
	return filled.String(), nil
}

func (p part) escape(value json.RawMessage) (string, error) {
	cell := asText(value)
	switch p.place {
	case inPath:
		return url.PathEscape(cell), p.checkPathCell(cell)
	case inQuery:
		return strings.ReplaceAll(url.QueryEscape(cell), "+", "%20"), nil // not every server reads + as a space
	case inForm:
		return url.QueryEscape(cell), nil
	case inJSONString:
		quoted := rawjson.Encode(cell)
		return string(quoted[1 : len(quoted)-1]), nil
	case asJSONValue:
		return string(value), p.checkJSONValue(value)
	case inXML:
		return escapeXML(cell), nil
	}
	return cell, nil
}

// asText gives a JSON string's text, nothing for null, and any other value as it is written.
func asText(value json.RawMessage) string {
	if !rawjson.Present(value) || value[0] == '"' {
		return rawjson.Text(value)
	}
	return string(value)
}
