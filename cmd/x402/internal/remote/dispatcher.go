package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/secret"
)

// Agent is whoever holds the token of a request.
type Agent struct {
	Name string
	// Backend must be confined to the token: it is given whatever the agent asks for.
	Backend backend.Backend
	// Secrets are masked in all that the agent is told, but for the long body of a response.
	Secrets secret.Set
	// Log hears of the faults that only the owner can mend, with the hints that the agent is not given.
	Log *slog.Logger
	// TakeSlot waits until the agent may have one more large reply in memory.
	TakeSlot func(context.Context) (release func())
}

// Dispatcher answers Clients. One serves all of a wallet's agents. The zero Dispatcher is ready for use.
type Dispatcher struct {
	mu        sync.Mutex
	purchases map[purchaseKey]*purchase
	endings   endings
	// open counts each agent's purchases that wait for an acknowledgement.
	open map[string]int

	overlaps overlaps
}

// Serve answers a message whose method it Handles. The caller has checked the token, and has read the body.
func (d *Dispatcher) Serve(w http.ResponseWriter, req *http.Request, message jsonrpc.Message, agent Agent) {
	if message.IsNotification() {
		d.serveNotification(w, req, message, agent)
		return
	}
	if IsFollowUp(req) {
		Refuse(w, fault.Usage.New("the header %s names a notification, and the body is none", mcp.HeaderMethod))
		return
	}
	var p params
	err := decodeStrictly(message.Params, &p)
	x := &exchange{dispatcher: d, agent: agent, params: p, stream: newEventWriter(w, message.ID, agent.Secrets)}
	x.slot = &slot{take: agent.TakeSlot}
	defer x.slot.release()
	defer x.stream.close()
	if err == nil {
		err = checkAgent(p.Agent, agent.Name)
	}
	if err == nil {
		err = x.serve(req.Context(), message.Method)
	}
	if err != nil {
		x.tellOwner(err)
		x.stream.fail(err)
	}
}

func (d *Dispatcher) serveNotification(w http.ResponseWriter, req *http.Request, message jsonrpc.Message, agent Agent) {
	var p params
	err := decodeStrictly(message.Params, &p)
	if err == nil && message.Method == methodWaiting {
		d.serveHeartbeat(w, agent.Name, p)
		return
	}
	if err == nil {
		err = d.notify(req.Context(), agent, message.Method, p)
	}
	if err != nil {
		Refuse(w, err)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// checkAgent refuses a caller that has named another agent than its token's.
func checkAgent(named, holder string) error {
	if named != "" && !strings.EqualFold(named, holder) {
		return fault.PolicyDenied.New("this token is %s's, and cannot act as %.80q", holder, named)
	}
	return nil
}

// decodeStrictly refuses a field that it does not know, which might be a newer client's limit.
func decodeStrictly(encoded json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fault.Usage.New("the wallet cannot read the request: %.200s", err).
			WithHint("It may run an older x402 than this one.")
	}
	return nil
}

// exchange is one request while it is answered.
type exchange struct {
	dispatcher *Dispatcher
	agent      Agent
	params     params
	stream     *eventWriter
	slot       *slot
}

func (x *exchange) tellOwner(err error) {
	failure := hint.Explain(err)
	if failure != nil && (failure.Code.Exit() == fault.ExitLocal || failure.Code == fault.Unauthorized) {
		x.agent.Log.Warn(x.agent.Secrets.MaskText(failure.Message), "hint", failure.Hint)
	}
}

// serve writes the reply, unless it returns an error.
func (x *exchange) serve(ctx context.Context, method string) error {
	switch method {
	case methodCall:
		return x.call(ctx)
	case methodFetch:
		return x.fetch(ctx)
	case methodRecover:
		return x.recover(ctx)
	case methodTools:
		return serveOne(ctx, x, x.tools)
	case methodSchema:
		return serveOne(ctx, x, x.agent.Backend.Schema)
	case methodDiscover:
		return serveListing(ctx, x, x.agent.Backend.Discover)
	case methodBudget:
		return serveOne(ctx, x, x.agent.Backend.Budget)
	case methodStatus:
		return serveOne(ctx, x, x.status)
	case methodPayments:
		return serveListing(ctx, x, x.agent.Backend.Payments)
	case methodSubtotals:
		return serveOne(ctx, x, x.subtotals)
	case methodDetails:
		return serveOne(ctx, x, x.details)
	case methodBody:
		return serveOne(ctx, x, x.body)
	}
	return errUnknownMethod(method)
}

func errUnknownMethod(method string) error {
	return fault.Usage.New("the wallet has no method %.80q", method).WithHint("It may run an older x402 than this one.")
}

// decodeRequest reads the request into a pointer, and checks it if it has a check.
func (x *exchange) decodeRequest(into any) error {
	if err := decodeStrictly(x.params.Request, into); err != nil {
		return err
	}
	if request, hasCheck := into.(interface{ Check() error }); hasCheck {
		return request.Check()
	}
	return nil
}

func serveOne[Request, Reply any](
	ctx context.Context, x *exchange, answer func(context.Context, Request) (Reply, error),
) error {
	var request Request
	if err := x.decodeRequest(&request); err != nil {
		return err
	}
	reply, err := answer(ctx, request)
	if err != nil {
		return err
	}
	return x.stream.reply(reply)
}

func serveListing[Request, Item any](
	ctx context.Context, x *exchange, list func(context.Context, Request) iter.Seq2[Item, error],
) error {
	return serveOne(ctx, x, func(ctx context.Context, request Request) (struct{}, error) {
		for item, err := range list(ctx, request) {
			if err == nil {
				err = x.stream.notify(eventItem, item)
			}
			if err != nil {
				return struct{}{}, err
			}
		}
		return struct{}{}, nil
	})
}

func (x *exchange) tools(ctx context.Context, request backend.ToolsRequest) (toolsReply, error) {
	list, err := x.agent.Backend.Tools(ctx, request)
	reply := toolsReply{Named: list.Named}
	for _, tool := range list.Tools {
		reply.Tools = append(reply.Tools, pricedTool{Tool: tool.Tool, Price: tool.Price})
	}
	return reply, err
}

func (x *exchange) status(ctx context.Context, _ struct{}) (backend.Status, error) {
	return x.agent.Backend.Status(ctx)
}

func (x *exchange) subtotals(ctx context.Context, request subtotalsRequest) (backend.Subtotals, error) {
	return x.agent.Backend.Subtotals(ctx, request.Filter, request.By)
}

func (x *exchange) details(ctx context.Context, reference string) (detailsReply, error) {
	details, err := x.agent.Backend.Details(ctx, reference)
	x.slot.holdFor(ctx, int64(len(details.Result)))
	secrets := x.agent.Secrets
	reply := detailsReply{Arguments: secrets.Mask(details.Arguments), Result: secrets.Mask(details.Result)}
	details.Arguments, details.Result = nil, nil
	reply.Details = details
	return reply, err
}

func (x *exchange) body(ctx context.Context, reference string) (struct{}, error) {
	body, err := x.agent.Backend.Body(ctx, reference)
	if err != nil {
		return struct{}{}, err
	}
	defer body.Close()
	return struct{}{}, x.stream.sendBody(struct{}{}, body)
}
