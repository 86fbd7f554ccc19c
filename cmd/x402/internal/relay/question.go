package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/mcpcall"
)

const (
	// answerTimeout is how long a person has to answer, unless the job has paid: to decline a question then
	// might lose what was paid for.
	answerTimeout = 10 * time.Minute
	// questionPrefix tells a requestState of ours from an upstream's.
	questionPrefix = "relay-"
)

// ErrCannotAsk says that no person answered a question: the client does not
// take such questions, answered with an error, took too long, or has gone.
var ErrCannotAsk = errors.New("the client cannot be asked")

var errBadRequestState = rpcError(mcp.INVALID_PARAMS,
	"the requestState has been used, has expired or belongs to another request: call again without it")

// elicitationModes are the kinds of question that a client takes.
type elicitationModes struct{ form, url bool }

func declaredModes(capabilities json.RawMessage) elicitationModes {
	declared := gjson.GetBytes(capabilities, "elicitation")
	modes := elicitationModes{form: declared.Get("form").IsObject(), url: declared.Get("url").IsObject()}
	if declared.IsObject() && !modes.url {
		modes.form = true // a client that names no mode takes forms
	}
	return modes
}

func (m elicitationModes) supports(params json.RawMessage) bool {
	if rawjson.Members(params).Text("mode") == "url" {
		return m.url
	}
	return m.form
}

// question is an elicitation that waits for its answer.
//
// A stateless client gets it as the reply to its request. The job is then suspended: no request waits for it
// until the client sends that request again, with the answer.
type question struct {
	// id cannot be guessed and is good for one answer, so an answer reaches only the question that was shown.
	id string
	// key names it to a stateless client: as its upstream did, if that gave it a name.
	key string
	// number is its place among all that were opened.
	number uint64
	params json.RawMessage
	job    *job
	// answer has room for the one result, which is nil if the client gave none.
	answer chan json.RawMessage
	// expiry is set if the question suspends its job.
	expiry *time.Timer
	// overdue marks a question that is past answerTimeout, and stays open because its job has paid.
	overdue bool
}

func (q *question) suspendsJob() bool { return q.expiry != nil }

// ask has the request that waits for the job put a question to the client, and gives the answer.
func (j *job) ask(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
	if !j.first.elicitation.supports(params) {
		return nil, ErrCannotAsk
	}
	if !j.paid.Load() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTimeout, ErrCannotAsk)
		defer cancel()
	}
	q := &question{id: questionPrefix + rand.Text(), params: params, job: j, answer: make(chan json.RawMessage, 1)}
	q.key = cmp.Or(mcpcall.QuestionKey(ctx), q.id)
	j.hasSent.Store(true)
	j.releaseSlot() // what was read before the question must not hold up others while the client thinks
	select {
	case j.questions <- q:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case answer := <-q.answer:
		if !gjson.ParseBytes(answer).IsObject() {
			return nil, ErrCannotAsk
		}
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// openQuestion lets a question be answered from now on, or else fails it and gives false.
func (r *Relay) openQuestion(q *question, suspend bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.connected.Err() != nil {
		q.answer <- nil
		return false
	}
	r.asked++
	q.number = r.asked
	r.questions[q.id] = q
	if suspend {
		q.expiry = time.AfterFunc(answerTimeout, func() { r.expireQuestion(q) })
	}
	hasRoom := r.makeRoomLocked(q)
	if !hasRoom {
		q.answer <- nil
	}
	return hasRoom
}

// expireQuestion ends a suspended job that its client has not come back for, unless it still waits for a paid result.
func (r *Relay) expireQuestion(q *question) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.questions[q.id] == nil {
		return
	}
	if q.job.paid.Load() && !q.job.isDone() {
		q.overdue = true
		q.expiry.Reset(answerTimeout)
		return
	}
	r.removeQuestionLocked(q)
	q.abandon()
}

// abandonOverdueQuestions ends the suspended jobs that req starts afresh. Their client has dropped the question,
// and the new job can use their payment only once they have ended.
func (r *Relay) abandonOverdueQuestions(req *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.questions {
		if q.overdue && req.repeats(q.job.first) {
			r.removeQuestionLocked(q)
			q.abandon()
		}
	}
}

// claimQuestion gives an open question to the first caller alone, and nil to the others.
func (r *Relay) claimQuestion(id string) *question {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.questions[id]
	if q != nil {
		r.removeQuestionLocked(q)
	}
	return q
}

func (r *Relay) removeQuestionLocked(q *question) {
	delete(r.questions, q.id)
	if q.suspendsJob() {
		q.expiry.Stop()
	}
}

// abandon fails a question that is no longer open, and cancels its job if that is suspended.
func (q *question) abandon() {
	if q.suspendsJob() {
		q.job.cancel()
	}
	q.answer <- nil
}

// disconnect notes that the client's input has ended. It fails every question, from now on too.
func (r *Relay) disconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancelConnected()
	for _, q := range r.questions {
		r.removeQuestionLocked(q)
		q.abandon()
	}
}

// inputRequired is the result that puts the question to a stateless client.
func (q *question) inputRequired() json.RawMessage {
	inputRequest := rawjson.Object{"method": rawjson.Encode(mcp.MethodElicitationCreate), "params": q.params}
	return rawjson.Object{
		"resultType":    rawjson.Encode(mcp.ResultTypeInputRequired),
		"requestState":  rawjson.Encode(q.id),
		"inputRequests": rawjson.Object{q.key: inputRequest.JSON()}.JSON(),
	}.JSON()
}

// resumeJob hands an answer to the suspended job that waits for it, which goes on with the first request's params.
func (r *Relay) resumeJob(ctx context.Context, req *request, state string) (json.RawMessage, error) {
	q := r.claimQuestion(state)
	if q == nil {
		return nil, errBadRequestState
	}
	if !q.suspendsJob() || !req.repeats(q.job.first) {
		q.abandon()
		return nil, errBadRequestState
	}
	q.answer <- rawjson.Members(req.params["inputResponses"])[q.key]
	return r.awaitJob(ctx, req, q.job)
}

func (req *request) repeats(first *request) bool {
	same := func(name string) bool {
		return bytes.Equal(rawjson.Canonical(req.params[name]), rawjson.Canonical(first.params[name]))
	}
	return req.method == first.method && same("name") && same("uri") && same("arguments")
}
