package toolcall

import (
	"sync"

	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/mcpcall"
)

// SchemaCache keeps the compiled schemas of the tools that servers list. The zero SchemaCache is ready for use.
// It drops none, so it is for servers that the owner has chosen.
type SchemaCache struct {
	byTool sync.Map // toolKey → compiledSchema
}

type toolKey struct{ server, tool string }

type compiledSchema struct {
	source string
	schema *args.Schema
}

// Compile gives a tool's schema as it is now. A nil cache keeps nothing.
func (c *SchemaCache) Compile(server string, tool mcpcall.Tool) *args.Schema {
	listed := tool.Raw != nil // a caller can invent any number of other names
	if c == nil || !listed {
		return args.Compile(tool.InputSchema)
	}
	key := toolKey{server, tool.Name}
	found, _ := c.byTool.Load(key)
	kept, isKept := found.(compiledSchema)
	if !isKept || kept.source != string(tool.InputSchema) {
		kept = compiledSchema{string(tool.InputSchema), args.Compile(tool.InputSchema)}
		c.byTool.Store(key, kept)
	}
	return kept.schema
}
