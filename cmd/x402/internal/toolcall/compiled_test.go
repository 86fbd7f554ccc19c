package toolcall

import (
	"encoding/json"
	"testing"

	"x402.example/x402/mcpcall"
)

func listedTool(argumentType string) mcpcall.Tool {
	schema := json.RawMessage(`{"properties":{"n":{"type":"` + argumentType + `"}}}`)
	return mcpcall.Tool{Name: "count", InputSchema: schema, Raw: json.RawMessage(`{}`)}
}

func TestASchemaIsKeptUntilItChanges(t *testing.T) {
	var cache SchemaCache
	number := json.RawMessage(`{"n":1}`)
	first := cache.Compile("acme", listedTool("integer"))
	if err := first.Validate(number); err != nil {
		t.Fatal(err)
	}
	cache.Compile("other", listedTool("boolean"))
	if cache.Compile("acme", listedTool("integer")) != first {
		t.Error("the same schema was compiled again")
	}
	if cache.Compile("acme", listedTool("string")).Validate(number) == nil {
		t.Error("a number passed, after the server had come to want a string")
	}
}

func TestNothingIsKeptForAToolThatIsNotListed(t *testing.T) {
	var cache SchemaCache
	invented := mcpcall.Tool{Name: "invented"}
	first := cache.Compile("acme", invented)
	if cache.Compile("acme", invented) == first {
		t.Error("its schema was kept")
	}
}
