package fetch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/text"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// Transport sends the attempts of one request. Its Send method is a pay.Transport.
type Transport struct {
	Request Request
	Client  *httponce.Client
	// Output takes a body that is too long to keep, or that is wanted as it comes.
	Output *Output
	// Stall is how long a download may be silent before it counts as broken off.
	Stall time.Duration

	// challenger is where redirects led to the challenge, if they did.
	challenger hop
}

// Send makes one attempt. Its payment and proof go to the URL that asked for them, and no further.
func (t *Transport) Send(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
	at := t.Request.start()
	if attempt.Challenge != nil {
		at = cmp.Or(t.challenger, at)
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	req := t.Request.at(at).WithContext(ctx)
	if attempt.Payment != nil {
		req.Header.Set(protocol.PaymentHeader(attempt.Challenge.Version), protocol.EncodeBase64(attempt.Payment))
	}
	if attempt.Proof != "" {
		req.Header.Set(protocol.HeaderSignIn, attempt.Proof)
	}
	resp, err := t.Client.Do(req)
	if err != nil {
		return pay.Reply{}, err
	}
	reply := pay.Reply{Receipt: protocol.HTTPReceipt(resp.Header)}
	signed := attempt.Payment != nil || attempt.Proof != ""
	resp, last, err := t.follow(ctx, at, resp, signed)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()

	result := newResult(resp)
	if result.good() {
		err = t.receive(result, &download{body: resp.Body, begun: attempt.StopClock, stall: t.Stall, abandon: abandon})
	} else {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, protocol.MaxChallengeBytes+1)) // the status and headers stand without it
		result.keep(body)
		// Behind a redirect that answered a signature, a demand for payment is only an error.
		if !signed || last == at {
			reply.Challenge, err = t.challenge(last, resp, body, signed)
		}
		if reply.Challenge == nil {
			reply.Failure = failure(last, resp, result, signed)
		} else if last != t.Request.start() {
			t.challenger, reply.Moved = last, last.url()
		}
	}
	if err == nil {
		reply.Result, err = json.Marshal(result)
	}
	return reply, err
}

// follow goes where resp's redirects lead, if the user allows that, with neither payment nor proof.
func (t *Transport) follow(ctx context.Context, at hop, resp *http.Response, signed bool) (*http.Response, hop, error) {
	for count := 0; ; count++ {
		next, redirected := at.redirected(resp)
		if !redirected || !t.Request.Follow {
			return resp, at, nil
		}
		resp.Body.Close()
		if count == maxRedirects {
			return nil, at, fault.BadReply.New("the server redirects more than %d times", maxRedirects)
		}
		var err error
		if resp, err = t.Client.Do(t.Request.at(next).WithContext(ctx)); err != nil {
			if signed {
				// Not wrapped: that this request was never sent says nothing of the payment, which was.
				err = fault.Unreachable.New("following the redirect to %s: %s", text.Line(next.URL), err)
			}
			return nil, at, err
		}
		at = next
	}
}

func (t *Transport) challenge(at hop, resp *http.Response, body []byte, signed bool) (*protocol.Challenge, error) {
	// Servers answer 412 to a payer that has not approved Permit2.
	if resp.StatusCode != http.StatusPaymentRequired && resp.StatusCode != http.StatusPreconditionFailed {
		return nil, nil
	}
	challenge, err := protocol.HTTPChallenge(resp.Header, body)
	if challenge == nil || signed {
		return challenge, err
	}
	advertised := advertisedMethod(challenge)
	mismatch := fmt.Sprintf("the server sells this resource by %.20q, but the request is a %s", advertised, at.Method)
	switch {
	case advertised == "" || advertised == at.Method:
	case t.Request.Method == "":
		return nil, fault.Usage.New("%s, so a payment might buy nothing", mismatch).
			WithHint("Name the method with -X: the server's, or -X %s to pay all the same.", at.Method)
	default:
		t.Output.Warn(mismatch)
	}
	return challenge, err
}

// advertisedMethod gives the method that a challenge's listing for catalogues names, if any.
func advertisedMethod(challenge *protocol.Challenge) string {
	method := challenge.Extensions.Info(protocol.ExtBazaar).Get("input.method").Str
	if len(challenge.Accepts) > 0 {
		method = cmp.Or(method, gjson.GetBytes(challenge.Accepts[0], "outputSchema.input.method").Str)
	}
	return strings.ToUpper(method)
}

func failure(at hop, resp *http.Response, result *Result, signed bool) error {
	next, redirected := at.redirected(resp)
	switch {
	case redirected && signed:
		return fault.ToolError.New("HTTP %s: the server points to %s, and a signature never follows a redirect", result.status(), text.Line(next.URL))
	case redirected:
		return fault.ToolError.New("HTTP %s: the server points to %s", result.status(), text.Line(string(protocol.URLEndpoint(next.url())))).
			WithHint("Add -L to follow redirects.")
	case result.Text == nil || result.Size == 0:
		return fault.ToolError.New("HTTP %s", result.status())
	}
	return fault.ToolError.New("HTTP %s: %s", result.status(), text.Short(strings.TrimSpace(*result.Text), 200))
}

// receive keeps a short body for the record, and hands any other to the output as it arrives.
func (t *Transport) receive(result *Result, body io.Reader) error {
	var kept firstBytes
	live := t.Output.wantsLive(result)
	if live {
		body = io.TeeReader(body, &kept)
	} else {
		if _, err := io.Copy(&kept, io.LimitReader(body, KeepBytes+1)); err != nil {
			return err
		}
		if len(kept) <= KeepBytes {
			result.keep(kept)
			return nil
		}
		body = io.MultiReader(bytes.NewReader(kept), body)
	}
	if err := t.Output.write(result, body, live); err != nil {
		return err
	}
	if result.Size <= KeepBytes {
		result.keep(kept)
	}
	return nil
}

// firstBytes collects what is written to it, until that is more than can be kept.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	if len(*b) <= KeepBytes {
		*b = append(*b, p...)
	}
	return len(p), nil
}

// download reads a body that has no deadline once it has begun, so long as it keeps coming.
type download struct {
	body    io.Reader
	begun   func()
	stall   time.Duration
	abandon context.CancelCauseFunc
	size    int64
}

func (d *download) Read(p []byte) (int, error) {
	if d.size > 0 {
		defer time.AfterFunc(d.stall, func() { d.abandon(fault.Unreachable.New("nothing came for %s", d.stall)) }).Stop()
	}
	n, err := d.body.Read(p)
	if d.size == 0 && n > 0 && d.begun != nil {
		d.begun()
	}
	d.size += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fault.Unreachable.New("the download broke off after %d bytes: %w", d.size, err)
	}
	return n, err
}
