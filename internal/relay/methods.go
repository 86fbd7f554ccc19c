package relay

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
)

// An upstream has patience to describe itself before the client is answered without
// it. It is left to go on for startLimit, so that one that is slow to start is there the next time.
const (
	patience   = 10 * time.Second
	startLimit = 2 * time.Minute
)

// sessionMethods would change or reveal a session that all clients share, or need
// notifications that belong to no request. They are not forwarded.
var sessionMethods = []string{"tasks/", "subscriptions/", "logging/", "resources/subscribe", "resources/unsubscribe", "notifications/"}

func (r *Relay) answer(ctx context.Context, req *request) (json.RawMessage, error) {
	if state := req.params.Text("requestState"); strings.HasPrefix(state, questionPrefix) {
		return r.resume(ctx, req, state)
	}
	switch req.method {
	case mcp.MethodPing:
		return Object{}.JSON(), nil
	case mcp.MethodInitialize, mcp.MethodServerDiscover:
		return r.hello(ctx, req), nil
	case mcp.MethodToolsList:
		return r.listTools(ctx)
	case mcp.MethodToolsCall:
		return r.callTool(ctx, req)
	}
	if r.several() || slices.ContainsFunc(sessionMethods, func(prefix string) bool { return strings.HasPrefix(string(req.method), prefix) }) {
		return nil, rpcError(mcp.METHOD_NOT_FOUND, "the method %.80q is not supported", req.method)
	}
	return r.run(ctx, req, route{})
}

// hello answers the handshake of either era.
func (r *Relay) hello(ctx context.Context, req *request) json.RawMessage {
	capabilities := Object{"tools": Object{}.JSON()}
	info, instructions := Encode(mcp.Implementation{Name: "x402", Version: "1"}), r.config.Instructions
	if !r.several() {
		theirs := r.upstreamHello(ctx)
		for name := range Members(theirs["capabilities"]) {
			if name == "resources" || name == "prompts" || name == "completions" {
				capabilities[name] = Object{}.JSON()
			}
		}
		for _, named := range []json.RawMessage{theirs["serverInfo"], Members(theirs["_meta"])[mcp.MetaKeyServerInfo]} {
			if gjson.GetBytes(named, "name").Exists() {
				info = named
			}
		}
		instructions = strings.TrimSpace(instructions + "\n\n" + theirs.Text("instructions"))
	}
	if r.config.Info != nil {
		info = Encode(r.config.Info)
	}
	result := Object{"capabilities": capabilities.JSON()}
	if instructions != "" {
		result["instructions"] = Encode(instructions)
	}
	if req.method == mcp.MethodServerDiscover {
		result["supportedVersions"], result["_meta"] = Encode(mcp.ValidProtocolVersions), Object{mcp.MetaKeyServerInfo: info}.JSON()
		return result.JSON()
	}
	version := req.params.Text("protocolVersion")
	if !slices.Contains(mcp.LegacyProtocolVersions(), version) {
		version = mcp.LATEST_LEGACY_PROTOCOL_VERSION
	}
	result["protocolVersion"], result["serverInfo"] = Encode(version), info
	return result.JSON()
}

// upstreamHello is empty for an upstream that is down, which the next request will report.
func (r *Relay) upstreamHello(ctx context.Context) Object {
	hello, _ := within(ctx, r.life, patience, r.config.Upstreams[0].Conn.Hello)
	return Members(hello)
}

// within waits a while for work, and leaves it running.
func within[T any](ctx, life context.Context, wait time.Duration, work func(context.Context) (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(life, startLimit)
		defer cancel()
		var err error
		value, err = work(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-time.After(wait):
		return none, fault.Unreachable.New("no answer from the server in %s", wait)
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
