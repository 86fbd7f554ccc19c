package backend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"x402.example/x402/cmd/x402/internal/download"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/fault"
	"x402.example/x402/httpcall"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/resultstore"
	"x402.example/x402/internal/text"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// fetch is one FetchRequest under way.
type fetch struct {
	request FetchRequest
	caller  Caller
	url     *url.URL
	jobs    *download.Jobs
	client  *httponce.Client
	call    *httpcall.Call
}

// Fetch implements Backend.
func (l *Local) Fetch(ctx context.Context, request FetchRequest, caller Caller) (Fetched, error) {
	target, err := protocol.ParseURL(request.URL)
	if err != nil {
		return Fetched{}, err
	}
	server, err := l.Servers.ForURL(target)
	if err != nil {
		return Fetched{}, err
	}
	if l.Access != nil {
		if err := servers.CheckAgentHeader(request.Header); err != nil {
			return Fetched{}, err
		}
	}
	purchase, err := l.purchase(server, request.Method, request.Options, caller)
	if err != nil {
		return Fetched{}, err
	}
	home, err := l.Home()
	if err != nil {
		return Fetched{}, err
	}
	results := resultstore.Dir(home.Results())
	if l.Access != nil {
		results = results.ForAgent(l.Access.Name)
	}
	results.PruneIfDue()
	f := &fetch{request: request, caller: caller, url: target, client: l.Servers.Client(target)}
	f.jobs = &download.Jobs{Dir: results, Agent: l.jobOwner()}
	if err := f.prepare(ctx); err != nil {
		return Fetched{}, err
	}
	defer f.call.Close()
	payer, err := l.Payer(ctx)
	if err != nil {
		return Fetched{}, err
	}

	outcome, err := f.buy(ctx, payer, purchase)
	openBody := func(result *httpcall.Result) (io.ReadCloser, error) { return l.openBody(result, results) }
	return Fetched{Outcome: outcome, OpenBody: openBody}, err
}

// prepare makes the call, for which it reads the request's body. That may be a pipe which never ends.
func (f *fetch) prepare(ctx context.Context) error {
	header := f.request.Header
	req := &http.Request{Method: f.request.Method, URL: f.url, Host: header.Get("Host"), Header: header}
	if f.request.Body != nil {
		body, writer := io.Pipe()
		defer body.Close()
		stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		defer stop()
		go func() {
			_, err := io.Copy(writer, f.request.Body)
			writer.CloseWithError(err)
		}()
		req.Body = body
	}
	options := httpcall.Options{
		FollowRedirects: f.request.Follow,
		Client:          f.client,
		AwaitJobs:       true,
		ResultsDir:      string(f.jobs.Dir),
		IdleTimeout:     pay.DefaultTimeout,
		OnChallenge:     f.checkChallenge,
		OnJob:           f.noteJob,
	}
	if f.caller.Stream != nil {
		options.Stream = f.stream
	}
	if f.caller.Paying != nil {
		options.BeforePaying = func() error {
			f.caller.Paying()
			return nil
		}
	}
	if f.request.LiveEvents {
		options.Live = download.IsEventStream
	}
	var err error
	f.call, err = httpcall.NewCall(req, options)
	return err
}

func (f *fetch) buy(ctx context.Context, payer *pay.Payer, purchase pay.Purchase) (pay.Outcome, error) {
	if f.request.SavedOnly || f.request.SavedFirst {
		saved, err := f.call.Saved(ctx, payer, purchase)
		if err != nil || saved.Replayed || f.request.SavedOnly {
			return saved, err
		}
	}
	outcome, err := f.call.Buy(ctx, payer, purchase)
	f.jobs.Ended(outcome, err)
	if errors.Is(err, download.ErrJobFinished) {
		outcome, err = f.jobs.SavedResult(ctx, payer.Ledger)
	}
	if f.caller.SecretHeaders {
		outcome.Result = f.unmask(outcome.Result)
	}
	return outcome, err
}

// unmask puts back the headers that the record hides.
func (f *fetch) unmask(recorded json.RawMessage) json.RawMessage {
	result, err := httpcall.ParseResult(recorded)
	if err != nil {
		return recorded
	}
	result.Headers = f.call.Unmask(result.Headers)
	unmasked, _ := json.Marshal(result) // it was JSON a moment ago
	return unmasked
}

// stream gives the caller a copy of the result, since the result itself is recorded.
func (f *fetch) stream(result *httpcall.Result, body io.Reader) error {
	shown := *result
	if f.caller.SecretHeaders {
		shown.Headers = f.call.Unmask(result.Headers)
	}
	err := f.caller.Stream(&shown, body)
	result.File = shown.File
	return err
}

func (f *fetch) noteJob(job *url.URL) {
	where := text.Line(string(protocol.URLEndpoint(job)))
	f.caller.note(fmt.Sprintf("The server has started a job. Waiting for it at %s, with the same payment.", where))
	if job.String() != f.url.String() { // or else asking there again is the purchase itself
		f.jobs.Started(job)
	}
}

func (f *fetch) checkChallenge(method string, target *url.URL, challenge *protocol.Challenge) error {
	if method == http.MethodGet && !f.request.PayAgain {
		if err := f.jobs.Check(target); err != nil {
			return err
		}
	}
	return f.checkMethod(method, challenge)
}

// checkMethod stops a payment for a method that the server does not sell, unless the caller has named that method.
func (f *fetch) checkMethod(method string, challenge *protocol.Challenge) error {
	advertised := download.AdvertisedMethod(challenge)
	if advertised == "" || advertised == method {
		return nil
	}
	mismatch := fmt.Sprintf("the server sells this resource by %.20q, but the request is a %s", advertised, method)
	if f.request.MethodNamed {
		f.caller.warn(mismatch)
		return nil
	}
	return fault.Usage.New("%s, so a payment might buy nothing", mismatch).
		WithHint("Name the method with -X: the server's, or -X %s to pay all the same.", method)
}
