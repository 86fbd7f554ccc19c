package relay

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"runtime/debug"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/mcpcall"
)

// progressBacklog is how many reports may wait for a slow client, and progressBytes how many of their bytes.
// Any more are dropped.
const (
	progressBacklog = 256
	progressBytes   = 1 << 20
)

// job is one run of the handler. For a stateless client it spans several requests,
// because a question ends one request and its answer comes in the next.
type job struct {
	// first is the request that started it.
	first    *request
	cancel   context.CancelFunc
	progress chan mcpcall.Progress
	// progressRoom counts the messages in progress.
	progressRoom quota
	questions    chan *question
	// paid is set once the handler has sent a payment, or taken one.
	paid atomic.Bool
	// hasSent is set once the handler has had progress or a question for the client.
	hasSent atomic.Bool
	// slot is the last that the job took to read a large reply, if it did.
	slot atomic.Pointer[replySlot]
	// replyWritten has room for one value: whether the job's reply reached the client.
	replyWritten chan bool

	// The fields after done are the handler's until it is closed.
	done         chan struct{}
	result       json.RawMessage
	stored       *storedResult // in place of result
	err          error
	toolsChanged bool
	onReply      func(written bool)
}

// runJob starts the handler, and waits for it.
func (r *Relay) runJob(ctx context.Context, req *request, to route) (json.RawMessage, error) {
	r.abandonOverdueQuestions(req)
	j := &job{
		first:        req,
		progress:     make(chan mcpcall.Progress, progressBacklog),
		progressRoom: quota{limit: progressBytes},
		questions:    make(chan *question),
		replyWritten: make(chan bool, 1),
		done:         make(chan struct{}),
	}
	if err := r.startJob(ctx, j, r.newCall(j, to)); err != nil {
		return nil, err
	}
	return r.awaitJob(ctx, req, j)
}

// startJob holds the lock so that no job starts once Close is waiting for them.
func (r *Relay) startJob(ctx context.Context, j *job, call *Call) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil || ctx.Err() != nil {
		return rpcError(mcp.INTERNAL_ERROR, "the request was stopped before it began")
	}
	jobCtx, cancelJob := context.WithCancel(r.ctx)
	awaited, cancelAwaited := context.WithCancel(r.connected)
	call.Awaited, call.Request = awaited, ctx
	j.cancel = func() {
		cancelAwaited()
		cancelJob()
	}
	r.jobs.Go(func() {
		defer j.cancel()
		r.runHandler(jobCtx, j, call)
		// A cancelled job's reply may still be written, but perhaps to nobody, and its repeat may be waiting already.
		wanted := jobCtx.Err() == nil
		close(j.done)
		if j.onReply != nil {
			written := wanted && j.awaitReplyWritten(jobCtx)
			j.onReply(written)
		}
	})
	return nil
}

func (r *Relay) runHandler(ctx context.Context, j *job, call *Call) {
	defer r.recoverPanic(j)
	j.result, j.err = r.config.Handle(ctx, call)
	r.storeResult(j)
}

// recoverPanic keeps one request's panic from ending the others, whose payments may be under way.
func (r *Relay) recoverPanic(j *job) {
	if cause := recover(); cause != nil {
		r.config.Log.Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
		j.err = rpcError(mcp.INTERNAL_ERROR, "internal error")
	}
}

func (j *job) isDone() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// awaitReplyWritten reports whether the job's reply was written before ctx ended.
// A client that has cancelled reads no reply.
func (j *job) awaitReplyWritten(ctx context.Context) bool {
	select {
	case written := <-j.replyWritten:
		return written
	case <-ctx.Done():
	}
	select {
	case written := <-j.replyWritten: // both were ready
		return written
	default:
		return false
	}
}

func (r *Relay) newCall(j *job, to route) *Call {
	params := maps.Clone(j.first.params)
	if to.tool != "" {
		params["name"] = rawjson.Encode(to.tool)
	}
	call := &Call{
		Method:   j.first.method,
		Upstream: to.upstream,
		Tool:     to.tool,
		Params:   params.JSON(),
		Host:     j.first.host,
		Ask:      j.ask,
		job:      j,
	}
	if to.upstream != NoUpstream {
		call.conn = r.config.Upstreams[to.upstream].Conn
	}
	call.Events.Elicit = call.askOrDecline
	call.Events.Paying = func() { j.paid.Store(true) }
	if r.largeReplySlots != nil {
		call.Events.LargeReply = func(ctx context.Context, size int64) { r.awaitSlot(ctx, j, size) }
	}
	if j.first.meta["progressToken"] != nil {
		call.Events.Progress = j.queueProgress
	}
	return call
}

// askOrDecline puts an upstream's question to the client, and declines it if no person can answer.
func (c *Call) askOrDecline(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
	// A paid call outlives its client's cancellation, but its question has nobody left to answer it.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatching := context.AfterFunc(c.Awaited, func() { cancel(ErrCannotAsk) })
	defer stopWatching()

	answer, err := c.job.ask(ctx, params)
	if errors.Is(err, ErrCannotAsk) {
		return json.Marshal(mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionDecline})
	}
	return answer, err
}

func (j *job) queueProgress(p mcpcall.Progress) {
	j.hasSent.Store(true)
	size := int64(len(p.Message))
	fits := j.progressRoom.take(size)
	if !fits {
		return
	}
	select {
	case j.progress <- p:
	default:
		j.progressRoom.release(size)
	}
}

// awaitJob gives the job's result, or a question for a stateless client. Meanwhile it does all the job's writing,
// so that a client that stops reading never holds up a handler.
func (r *Relay) awaitJob(ctx context.Context, req *request, j *job) (json.RawMessage, error) {
	stopWatching := context.AfterFunc(ctx, j.cancel)
	defer stopWatching()
	r.mu.Lock()
	req.job = j
	r.mu.Unlock()
	if ctx.Err() != nil {
		j.cancel()
	}
	for {
		select {
		case p := <-j.progress:
			j.progressRoom.release(int64(len(p.Message)))
			req.sendProgress(p)
		case q := <-j.questions:
			opened := r.openQuestion(q, req.stateless)
			if !opened {
				continue
			}
			if req.stateless {
				return q.inputRequired(), nil
			}
			defer r.claimQuestion(q.id) // an answer that comes after the reply is for nobody
			req.send(jsonrpc.Request(rawjson.Encode(q.id), string(mcp.MethodElicitationCreate), q.params))
		case <-j.done:
			for len(j.progress) > 0 {
				req.sendProgress(<-j.progress)
			}
			if j.toolsChanged && req.initialized && !req.stateless {
				req.send(jsonrpc.Notification(string(mcp.MethodNotificationToolsListChanged), nil))
			}
			result, err := r.takeResult(ctx, j)
			if err != nil {
				j.cancel() // its result has not reached the client
				return nil, err
			}
			req.finishedJob = j
			return result, j.err
		}
	}
}

func (req *request) sendProgress(p mcpcall.Progress) {
	token := req.meta["progressToken"]
	if token == nil {
		return
	}
	params := mcp.ProgressNotificationParams{
		ProgressToken: token,
		Progress:      p.Progress,
		Total:         p.Total,
		Message:       p.Message,
	}
	req.send(jsonrpc.Notification(string(mcp.MethodNotificationProgress), rawjson.Encode(params)))
}
