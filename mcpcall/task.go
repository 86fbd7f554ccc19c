package mcpcall

import (
	"context"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
)

// Bounds on the pause between polls of a task, which the server suggests.
const (
	minPoll = 100 * time.Millisecond
	maxPoll = 30 * time.Second
	// maxPollFailures is how many polls in a row may go unanswered. The result may have been paid for.
	maxPollFailures = 5
)

func (t Tool) needsTask() bool {
	return gjson.GetBytes(t.Raw, "execution.taskSupport").Str == string(mcp.TaskSupportRequired)
}

// connFor gives the connection over which to call a tool. A server of both eras
// starts a task in either, but hands over its result only after a handshake.
func (c *Conn) connFor(ctx context.Context, tool Tool) *Conn {
	if c.server.URL == nil || !tool.needsTask() {
		return c
	}
	if s, err := c.open(ctx); err == nil && !s.modern() {
		return c
	}
	server := c.server
	server.Cache = ""
	older := Connect(server)
	older.preferHandshake = true
	c.older.CompareAndSwap(nil, older)
	return c.older.Load()
}

// awaitTask polls a task and fetches its result. Polls carry no payment.
func (c *Conn) awaitTask(ctx context.Context, task gjson.Result, events Events) (*Response, error) {
	id := task.Get("taskId").Str
	about := func(method mcp.MCPMethod) Request {
		return Request{Method: string(method), Params: rawjson.Encode(rawjson.Object{"taskId": rawjson.Encode(id)}), Events: Events{Elicit: events.Elicit}}
	}
	defer func() {
		if ctx.Err() != nil {
			ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
			defer stop()
			_, _ = c.Do(ctx, about(mcp.MethodTasksCancel))
		}
	}()
	for polls, failures := 0, 0; task.Get("status").Str == string(mcp.TaskStatusWorking); polls++ {
		if events.Progress != nil {
			events.Progress(Progress{Progress: float64(polls), Message: task.Get("statusMessage").Str})
		}
		pause := min(minPoll<<min(polls, 5), maxPoll)
		if suggested := task.Get("pollInterval").Int(); suggested > 0 {
			pause = max(minPoll, time.Duration(min(suggested, maxPoll.Milliseconds()))*time.Millisecond)
		}
		select {
		case <-time.After(pause << failures):
		case <-ctx.Done():
			return nil, gaveUp(ctx)
		}
		resp, err := c.Do(ctx, about(mcp.MethodTasksGet))
		if err == nil {
			err = resp.refusal("report on it")
		}
		if err == nil {
			task, failures = gjson.ParseBytes(resp.Result), 0
		} else if failures++; failures == maxPollFailures || resp != nil && resp.Error != nil {
			return nil, fault.Unreachable.New("lost track of the server's task %.80q: %v", id, err)
		}
	}
	if result := task.Get("result"); result.IsObject() {
		return &Response{Result: []byte(result.Raw)}, nil
	}
	// This blocks while the task needs input, and brings its questions.
	return c.Do(ctx, about(mcp.MethodTasksResult))
}
