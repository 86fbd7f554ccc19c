package relay

import (
	"context"
	"encoding/json"
	"io"
	"runtime"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
)

// storedResult is a job's large result, in the backlog.
type storedResult struct {
	heldMessage
	size int64
}

// storeResult moves a large result to the backlog and frees its slot, unless its request is sure to take it at once.
// That may be stuck on a message that its client does not read, or have ended with a question.
func (r *Relay) storeResult(j *job) {
	mayWaitForClient := j.hasSent.Load() || j.toolsChanged
	if j.slot.Load() == nil || !mayWaitForClient {
		return
	}
	if len(j.result) <= smallBody {
		j.releaseSlot()
		return
	}
	held, err := r.backlog.hold(j.result, j.paid.Load())
	if err != nil {
		return // with no room there, the slot still counts it
	}
	held.release = sync.OnceFunc(held.release)
	j.stored = &storedResult{held, int64(len(j.result))}
	j.result = nil
	j.releaseSlot()
	// A suspended job has many ways to end with no request to take its result.
	runtime.AddCleanup(j.stored, func(release func()) { release() }, held.release)
}

// takeResult gives the result of a job that is done, and keeps no copy: the job lasts until its reply has been read.
// It fails if a stored result cannot be read back.
func (r *Relay) takeResult(ctx context.Context, j *job) (json.RawMessage, error) {
	result, stored := j.result, j.stored
	j.result = nil
	if stored == nil {
		return result, nil
	}
	defer runtime.KeepAlive(stored)
	defer stored.release()
	// A server that is stopping cancels requests whose clients still wait for what has been paid for.
	r.awaitSlot(context.WithoutCancel(ctx), j, stored.size)
	result = make(json.RawMessage, stored.size)
	if _, err := io.ReadFull(stored.content, result); err != nil {
		j.releaseSlot()
		r.config.Log.Warn("a large reply could not be read back", "error", err)
		return nil, rpcError(mcp.INTERNAL_ERROR, "the result could not be read back: try again")
	}
	return result, nil
}
