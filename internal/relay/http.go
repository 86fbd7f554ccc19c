package relay

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/protocol"
)

// ServeHTTP serves streamable HTTP. The caller checks Origin and Host.
//
// A session's id says all that is kept about it, so sessions take no memory and
// survive a restart. Only a question ties a client to one process, until it is answered.
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, ok := readBody(w, req)
	if !ok {
		return
	}
	out := &response{w: w}
	session := req.Header.Get(mcp.HeaderSessionID)
	client := &peer{session: cmp.Or(session, rand.Text()), asks: sessionModes(session), header: req.Header, send: out.event}
	await := r.accept(req.Context(), client, body)
	if client.shook {
		w.Header().Set(mcp.HeaderSessionID, newSession(client.asks))
	}
	out.finish(await(), mcp.IsModernProtocol(req.Header.Get(mcp.HeaderProtocolVersion)))
}

func readBody(w http.ResponseWriter, req *http.Request) ([]byte, bool) {
	if req.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "this is an MCP endpoint: POST a JSON-RPC message to it", http.StatusMethodNotAllowed)
		return nil, false
	}
	if kind, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(w, "the Content-Type must be application/json", http.StatusUnsupportedMediaType)
		return nil, false
	}
	if req.ContentLength > protocol.MaxMessageBytes {
		writeJSON(w, http.StatusRequestEntityTooLarge, tooLarge())
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, protocol.MaxMessageBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		writeJSON(w, http.StatusRequestEntityTooLarge, tooLarge())
	} else if err != nil {
		http.Error(w, "the request's body could not be read", http.StatusBadRequest)
	}
	return body, err == nil
}

// newSession marks a random id, which has no small letters, with what its client can be asked.
func newSession(asks modes) string {
	id := rand.Text()
	if asks.form {
		id += "-form"
	}
	if asks.url {
		id += "-url"
	}
	return id
}

func sessionModes(id string) modes {
	return modes{form: strings.Contains(id, "-form"), url: strings.Contains(id, "-url")}
}

// response is plain JSON, unless something comes before the reply.
type response struct {
	w         http.ResponseWriter
	mu        sync.Mutex
	streaming bool
}

func (r *response) event(message []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream()
	_, _ = r.w.Write(slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n")))
	_ = http.NewResponseController(r.w).Flush()
}

func (r *response) stream() {
	r.streaming = true
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("Cache-Control", "no-cache")
}

func (r *response) finish(reply []byte, modern bool) {
	switch {
	case r.streaming && reply != nil:
		r.event(reply)
	case r.streaming:
	case reply == nil:
		r.w.WriteHeader(http.StatusAccepted)
	default:
		writeJSON(r.w, status(reply, modern), reply)
	}
}

// status follows the stateless era in giving an error in the request a status of its own.
func status(reply []byte, modern bool) int {
	switch gjson.GetBytes(reply, "error.code").Int() {
	case mcp.METHOD_NOT_FOUND:
		if modern {
			return http.StatusNotFound
		}
	case mcp.HEADER_MISMATCH, mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest
	case mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.INVALID_PARAMS:
		if modern || gjson.GetBytes(reply, "id").Type == gjson.Null {
			return http.StatusBadRequest
		}
	}
	return http.StatusOK
}

func writeJSON(w http.ResponseWriter, status int, message []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(message)
}
