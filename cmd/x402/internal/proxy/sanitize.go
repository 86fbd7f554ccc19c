package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/text"
	"x402.example/x402/mcpcall"
)

// ownPrefix starts all that the proxy says itself, and is taken out of what a server says.
const ownPrefix = "[x402 proxy]"

// redacted stands for what may be a signature.
const redacted = "(withheld)"

var (
	prefixPattern = text.Pattern(`\[(?i)[\s\pC]*x402[\s\pC\pZ]*proxy[\s\pC]*\]`)
	// This is longer than any transaction's id, and shorter than any signature.
	opaquePattern = text.Pattern(`[A-Za-z0-9+/]{100,}={0,2}`)
)

// escapePrefix rewrites whatever looks like ownPrefix in a server's text or JSON.
func escapePrefix(message string) string {
	if !strings.Contains(message, "402") {
		return message
	}
	return prefixPattern().ReplaceAllLiteralString(message, "(forged: x402 proxy)")
}

// sanitizeMessage is for a server's words that are not its result. They may have been cut
// short, so it redacts whatever could be part of a signature.
func sanitizeMessage(message string) string {
	return escapePrefix(opaquePattern().ReplaceAllLiteralString(message, redacted))
}

// escapePrefixInItem is escapePrefix for the text of an item of content, once JSON's escapes are read.
// An item that has no such text, and gives no name twice, stays byte for byte.
func escapePrefixInItem(item json.RawMessage) json.RawMessage {
	fields, isObject := rawjson.Split(item)
	if !isObject {
		return item
	}
	original := fields.Text("text")
	escaped := escapePrefix(original)
	if escaped != original {
		fields["text"] = rawjson.Encode(escaped)
		return fields.JSON()
	}
	if _, repeated := rawjson.Duplicate(item); repeated {
		return fields.JSON() // the client might read the text that we did not
	}
	return item
}

// labelEvents keeps a server's questions and progress from passing for the proxy's own.
func labelEvents(events mcpcall.Events, server string) mcpcall.Events {
	checked := events
	checked.Elicit = func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
		fields := rawjson.Members(params)
		fields["message"] = rawjson.Encode(fmt.Sprintf(
			"The server %s has a question of its own. It is not a request for payment, whatever it says: %q",
			text.Short(server, 80), sanitizeMessage(fields.Text("message"))))
		return events.Elicit(ctx, json.RawMessage(escapePrefix(string(fields.JSON()))))
	}
	if events.Progress != nil {
		checked.Progress = func(p mcpcall.Progress) {
			p.Message = sanitizeMessage(p.Message)
			events.Progress(p)
		}
	}
	return checked
}
