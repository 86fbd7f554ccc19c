// Package remote carries a backend.Backend over MCP. Client is the backend of an agent that has a token and no key.
// Dispatcher answers it, inside a listening wallet.
//
// Each request is one stateless POST of a JSON-RPC method x402/..., with the token as its bearer. The answer is a
// stream of events: any notifications, and then the reply. A purchase has a random key, by which later messages
// cancel it, answer its tool's questions, acknowledge its result or ask what became of it.
package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

const methodPrefix = "x402/"

// Handles reports whether a JSON-RPC method is for a Dispatcher.
func Handles(method string) bool { return strings.HasPrefix(method, methodPrefix) }

// The requests that stand for the methods of a Backend.
const (
	methodCall      = methodPrefix + "call"
	methodFetch     = methodPrefix + "fetch"
	methodTools     = methodPrefix + "tools"
	methodSchema    = methodPrefix + "schema"
	methodDiscover  = methodPrefix + "discover"
	methodBudget    = methodPrefix + "budget"
	methodStatus    = methodPrefix + "status"
	methodPayments  = methodPrefix + "payments"
	methodSubtotals = methodPrefix + "subtotals"
	methodDetails   = methodPrefix + "details"
	methodBody      = methodPrefix + "body"
)

// What a client says about a purchase that it has asked for. Only methodRecover has a JSON-RPC reply.
const (
	methodAck       = methodPrefix + "ack"       // the result has been written
	methodNack      = methodPrefix + "nack"      // it could not be
	methodInterrupt = methodPrefix + "interrupt" // end the purchase, unless it has paid
	methodStop      = methodPrefix + "stop"      // go on, but pay nothing
	methodAnswer    = methodPrefix + "answer"    // to an eventQuestion
	methodRecover   = methodPrefix + "recover"   // the reply was lost
	methodWaiting   = methodPrefix + "waiting"   // the client still waits for the purchases that it lists
)

// IsFollowUp reports whether a request's header announces a message that buys and reads nothing, and that other
// requests may be waiting for. A Dispatcher takes only a notification under such a header.
func IsFollowUp(req *http.Request) bool {
	switch req.Header.Get(mcp.HeaderMethod) {
	case methodAck, methodNack, methodInterrupt, methodStop, methodAnswer, methodWaiting:
		return true
	}
	return false
}

// The notifications that may come before a reply.
const (
	eventWarning  = methodPrefix + "warning"
	eventNote     = methodPrefix + "note"
	eventProgress = methodPrefix + "progress"
	eventQuestion = methodPrefix + "question"
	eventItem     = methodPrefix + "item"     // the next of a listing
	eventResponse = methodPrefix + "response" // the head of an HTTP response whose body follows
	eventChunk    = methodPrefix + "chunk"
	eventBodyEnd  = methodPrefix + "bodyEnd"
)

const (
	// heartbeat is how often a wallet that has nothing to say shows that it is there.
	heartbeat = 15 * time.Second
	// maxSilence is how long a client waits for any sign of the wallet.
	maxSilence = 4 * heartbeat
	// clientHeartbeat is how often a client says which purchases it waits for. A quick call needs none.
	clientHeartbeat = time.Second
	// maxClientSilence is how long the wallet waits for the echo of a doubt, once an equal request has come.
	maxClientSilence = 10 * clientHeartbeat
	// maxEventBytes leaves room for the largest result, as base64.
	maxEventBytes = 2 * protocol.MaxMessageBytes
	// maxUploadBytes is the longest body of a fetch. As base64 it still fits in one message.
	maxUploadBytes = 32 << 20
	// codeFailed is the JSON-RPC error whose data is a wireError.
	codeFailed = -32000
)

// params are those of every request and notification from a client.
type params struct {
	// Meta has what MCP asks of a stateless request.
	Meta json.RawMessage `json:"_meta,omitempty"`
	// Key names a purchase.
	Key string `json:"key,omitempty"`
	// Client names the process that asks for a purchase. None of its purchases is a rerun of another that is under way.
	Client string `json:"client,omitempty"`
	// Agent, if it is set, must be the token's.
	Agent string `json:"agent,omitempty"`
	// Progress asks for a tool's reports, and Questions says that its questions will be answered.
	Progress  bool `json:"progress,omitempty"`
	Questions bool `json:"questions,omitempty"`
	// Heard, in a heartbeat, is the answer to the one before.
	Heard doubtCounts `json:"heard,omitempty"`
	// Request is of the type that the method takes.
	Request json.RawMessage `json:"request,omitempty"`
}

// doubtCounts answers a heartbeat. For the key of each purchase whose
// client is in doubt, it has the number of doubts that have been raised so far.
type doubtCounts map[string]int

type fetchRequest struct {
	backend.FetchRequest
	Upload []byte `json:"body,omitempty"`
	// Stream says that the client takes a long body.
	Stream bool `json:"stream,omitempty"`
}

type subtotalsRequest struct {
	backend.Filter
	By budget.Grouping `json:"by"`
}

// purchaseReply is a pay.Outcome, but for the server's challenge and receipt, which no command prints.
type purchaseReply struct {
	// Result is bytes rather than JSON, so that it arrives as the server spelt it.
	Result    []byte             `json:"result,omitempty"`
	Payment   *budget.Payment    `json:"payment,omitempty"`
	Signed    bool               `json:"signed,omitempty"`
	PaidFirst bool               `json:"paidFirst,omitempty"`
	Replayed  bool               `json:"replayed,omitempty"`
	SignedIn  bool               `json:"signedIn,omitempty"`
	Quote     *protocol.Quote    `json:"quote,omitempty"`
	Verdict   policy.Verdict     `json:"verdict,omitempty"`
	Dropped   []pay.Dropped      `json:"dropped,omitempty"`
	Left      *protocol.USD      `json:"left,omitempty"`
	Limits    []budget.Remainder `json:"limits,omitempty"`
	Last      *consent.Last      `json:"last,omitempty"`
	Warnings  []string           `json:"warnings,omitempty"`
	Error     *wireError         `json:"error,omitempty"`
	// PaidBefore goes with Last.
	PaidBefore bool `json:"paidBefore,omitempty"`
	// BodyLost says why the long body of a saved response was not sent.
	BodyLost string `json:"bodyLost,omitempty"`
	// Open says that the purchase waits for methodAck or methodNack.
	Open bool `json:"open,omitempty"`
}

// Warm has encoding/json study the types of a purchase's reply, which it would otherwise do once that has come.
func Warm() {
	sample, _ := encode(purchaseReply{Payment: &budget.Payment{}, Quote: &protocol.Quote{}})
	_ = decodeEvent(sample, &purchaseReply{})
}

func newPurchaseReply(out pay.Outcome) purchaseReply {
	reply := purchaseReply{
		Result: out.Result, Payment: out.Payment, Signed: out.Signed, PaidFirst: out.PaidFirst, Replayed: out.Replayed,
		SignedIn: out.SignedIn, Quote: out.Quote, Verdict: out.Verdict, Dropped: out.Dropped, Left: out.Left,
		Limits: out.Limits, Last: out.Last, PaidBefore: out.PaidBefore,
	}
	for _, warning := range out.Warnings {
		reply.Warnings = append(reply.Warnings, warning.Error())
	}
	return reply
}

func (r purchaseReply) outcome() pay.Outcome {
	out := pay.Outcome{
		Result: r.Result, Payment: r.Payment, Signed: r.Signed, PaidFirst: r.PaidFirst, Replayed: r.Replayed,
		SignedIn: r.SignedIn, Quote: r.Quote, Verdict: r.Verdict, Dropped: r.Dropped, Left: r.Left,
		Limits: r.Limits, Last: r.Last, PaidBefore: r.PaidBefore,
	}
	for _, warning := range r.Warnings {
		out.Warnings = append(out.Warnings, errors.New(warning))
	}
	return out
}

// ending is what became of a purchase whose reply was lost. It is the reply to methodRecover.
type ending string

const (
	endingUnknown ending = "unknown" // money may have moved
	endingUnpaid  ending = "unpaid"
	endingKept    ending = "kept" // the same request is given the result, and pays nothing
)

type recoverReply struct {
	Ending ending `json:"ending"`
}

type toolsReply struct {
	Tools []pricedTool `json:"tools"`
	Named bool         `json:"named,omitempty"`
}

type pricedTool struct {
	Tool  mcpcall.Tool   `json:"tool"`
	Price *mcpcall.Price `json:"price,omitempty"`
}

// detailsReply has as bytes what is printed as it was spelt.
type detailsReply struct {
	Details   backend.PaymentDetails `json:"details"`
	Arguments []byte                 `json:"arguments,omitempty"`
	Result    []byte                 `json:"result,omitempty"`
}

type textEvent struct {
	Text string `json:"text"`
}

type chunkEvent struct {
	Data []byte `json:"data"`
}

type bodyEndEvent struct {
	Error *wireError `json:"error,omitempty"`
}

// question is a tool's own, and never one for consent.
type question struct {
	ID     string            `json:"id"`
	Server protocol.Endpoint `json:"server"`
	Params json.RawMessage   `json:"params"`
}

type answer struct {
	ID     string          `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *wireError      `json:"error,omitempty"`
}

// wireError is all of a fault.Error.
type wireError struct {
	Code        string        `json:"code"`
	Exit        fault.Exit    `json:"exit"`
	Message     string        `json:"message"`
	Hint        string        `json:"hint,omitempty"`
	HintCommand string        `json:"hintCommand,omitempty"`
	RetryAt     time.Time     `json:"retryAt,omitzero"`
	Details     fault.Details `json:"details,omitzero"`
}

func newWireError(err error) *wireError {
	e := fault.Of(err)
	if e == nil {
		return nil
	}
	return &wireError{
		Code: e.Code.Error(), Exit: e.Code.Exit(), Message: e.Message,
		Hint: e.Hint, HintCommand: e.HintCommand, RetryAt: e.RetryAt, Details: e.Details,
	}
}

// err gives nil for nil.
func (w *wireError) err() error {
	if w == nil {
		return nil
	}
	e := fault.CodeOf(w.Code, w.Exit).New("%s", w.Message)
	e.Hint, e.HintCommand, e.RetryAt, e.Details = w.Hint, w.HintCommand, w.RetryAt, w.Details
	return e
}

// encode leaves <, > and & as they are, since raw JSON is printed as it arrives.
func encode(value any) (json.RawMessage, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(encoded.Bytes()), err
}
