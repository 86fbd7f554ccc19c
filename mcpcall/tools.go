package mcpcall

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/suggest"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// maxPages stops a list whose every page has a new cursor.
const maxPages = 10_000

// Tool is an entry of a server's tools/list.
type Tool struct {
	Name        string
	Description string
	InputSchema json.RawMessage
	// Raw is the whole entry, on one line.
	Raw json.RawMessage
}

func parseTool(raw []byte) (Tool, bool) {
	fields := rawjson.Members(raw)
	t := Tool{fields.Text("name"), fields.Text("description"), fields["inputSchema"], raw}
	return t, t.Name != ""
}

// Tools asks the server for all its tools, and remembers them.
func (c *Conn) Tools(ctx context.Context) ([]Tool, error) {
	var tools []Tool
	var params json.RawMessage
	var size int
	for seen := map[string]bool{}; ; {
		resp, err := c.Do(ctx, Request{Method: string(mcp.MethodToolsList), Params: params})
		if err == nil {
			err = resp.refusal("list its tools")
		}
		if err != nil {
			return nil, err
		}
		page := gjson.ParseBytes(resp.Result)
		for _, entry := range page.Get("tools").Array() {
			if tool, ok := parseTool(pretty.Ugly([]byte(entry.Raw))); ok {
				tools = append(tools, tool)
			}
		}
		cursor := page.Get("nextCursor")
		switch size += len(resp.Result); {
		case cursor.String() == "":
			c.keepTools(tools)
			return tools, nil
		case seen[cursor.Raw] || len(seen) == maxPages:
			return nil, fault.BadReply.New("the server's list of tools never ends")
		case size > protocol.MaxMessageBytes:
			return nil, tooLarge()
		}
		seen[cursor.Raw] = true
		params = rawjson.Encode(rawjson.Object{"cursor": json.RawMessage(cursor.Raw)})
	}
}

// The file of tools has a line for each, which starts with its quoted name and a
// tab, so that one is found among thousands without parsing the others.
func toolKey(name string) []byte {
	return slices.Concat([]byte("\n"), rawjson.Encode(name), []byte("\t"))
}

func (c *Conn) keepTools(tools []Tool) {
	var file []byte
	for _, tool := range tools {
		file = append(append(file, toolKey(tool.Name)...), tool.Raw...)
	}
	c.hints.put(toolsFile, file)
	c.hints.put(doubtFile, nil)
	c.tools.Clear()
}

// Remembered gives the tools as they were last listed, without asking the server.
func (c *Conn) Remembered() (tools []Tool) {
	for line := range bytes.Lines(c.hints.get(toolsFile)) {
		_, raw, _ := bytes.Cut(bytes.TrimSpace(line), []byte("\t"))
		if tool, ok := parseTool(raw); ok {
			tools = append(tools, tool)
		}
	}
	return tools
}

func (c *Conn) remembered(name string) (Tool, bool) {
	if tool, ok := c.tools.Load(name); ok {
		return tool.(Tool), true
	}
	_, rest, _ := bytes.Cut(c.hints.get(toolsFile), toolKey(name))
	raw, _, _ := bytes.Cut(rest, []byte("\n"))
	tool, ok := parseTool(raw)
	if ok {
		c.tools.Store(name, tool)
	}
	return tool, ok
}

// Tool describes one tool: as remembered if it can, else from a fresh list.
//
// If accept is not nil it is given the tool, and its error is returned, but only
// a fresh description can be refused. A server that will not list its tools may
// still run them, so it gives a Tool with nothing but the name.
func (c *Conn) Tool(ctx context.Context, name string, accept func(Tool) error) (Tool, error) {
	if accept == nil {
		accept = func(Tool) error { return nil }
	}
	c.listing.Lock()
	defer c.listing.Unlock()
	if tool, ok := c.remembered(name); ok && len(c.hints.get(doubtFile)) == 0 && accept(tool) == nil {
		return tool, nil
	}
	tools, err := c.Tools(ctx)
	if err != nil && ctx.Err() != nil || errors.Is(err, pay.ErrNotSent) || errors.Is(err, fault.Unauthorized) {
		return Tool{}, err
	}
	tool := Tool{Name: name}
	if i := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		tool = tools[i]
	} else if len(tools) > 0 {
		return Tool{}, c.UnknownTool(name, tools)
	}
	return tool, accept(tool)
}

// UnknownTool is the error for a name that is not among tools. It suggests those that are close.
func (c *Conn) UnknownTool(name string, tools []Tool) error {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.Name
	}
	err := fault.UnknownTool.New("the server has no tool %.80q%s", name, suggest.Near(name, names))
	if c.server.Name == "" {
		return err.WithHint("`x402 tools` lists a server's tools.")
	}
	return err.WithHint("See its tools: %s", fault.Command("tools", c.server.Name))
}
