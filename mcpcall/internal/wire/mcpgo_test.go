package wire_test

// These tests are of mcp-go alone, and follow the two lists in the package's comment.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/protocol"
)

const (
	fullReply  = `{"jsonrpc":"2.0","id":"1","result":{}}`
	emptyReply = `{"id":"1","result":{}}`
)

var (
	toolCall = transport.JSONRPCRequest{JSONRPC: "2.0", ID: mcp.NewRequestId("1"), Method: "tools/call"}
	quiet    = slog.New(slog.DiscardHandler)
)

// streamable is neither started nor closed.
func streamable(t *testing.T, server roundTripper) *transport.StreamableHTTP {
	client, err := transport.NewStreamableHTTP(serverURL,
		transport.WithHTTPBasicClient(&http.Client{Transport: server}), transport.WithHTTPLogger(quiet))
	if err != nil {
		t.Fatal(err)
	}
	client.SetProtocolVersion("2025-11-25")
	return client
}

func startSSE(ctx context.Context, t *testing.T, server roundTripper) *transport.SSE {
	client, err := transport.NewSSE(serverURL,
		transport.WithHTTPClient(&http.Client{Transport: server}), transport.WithSSELogger(quiet))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	if err := client.Start(ctx); err != nil {
		t.Fatal(err)
	}
	return client
}

// startStdio runs handle for each line that the client writes.
func startStdio(t *testing.T, log *slog.Logger, handle func(out *io.PipeWriter, line string)) *transport.Stdio {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go func() {
		defer serverOut.Close()
		for lines := bufio.NewScanner(serverIn); lines.Scan(); {
			handle(serverOut, lines.Text())
		}
	}()
	client := transport.NewIO(clientIn, clientOut, nil)
	transport.WithCommandLogger(log)(client)
	t.Cleanup(func() { client.Close() })
	if err := client.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return client
}

func always(status int, body string) roundTripper {
	return func(*http.Request) (*http.Response, error) { return jsonResponse(status, body), nil }
}

// askingServer puts one question, and replies a minute later. It counts its requests.
type askingServer struct {
	mu       sync.Mutex
	requests int
}

func (s *askingServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if s.requests > 1 {
		return accepted(), nil
	}
	return eventResponse(func(w *io.PipeWriter) {
		writeEvent(w, question)
		time.Sleep(time.Minute)
		writeEvent(w, fullReply)
	}), nil
}

// answersSent calls an askingServer, and gives the number of answers that reached the RoundTripper.
func answersSent(t *testing.T, handler transport.RequestHandler) int {
	server := &askingServer{}
	client := streamable(t, server.RoundTrip)
	client.SetRequestHandler(handler)
	if _, err := client.SendRequest(t.Context(), toolCall); err != nil {
		t.Fatal(err)
	}
	server.mu.Lock()
	defer server.mu.Unlock()
	return server.requests - 1
}

func answer(req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	return transport.NewJSONRPCResultResponse(req.ID, json.RawMessage(`{}`)), nil
}

func TestMCPGoStillRoundsTheDataOfAnError(t *testing.T) {
	const exact = "9007199254740993"
	server := always(200, `{"jsonrpc":"2.0","id":"1","error":{"code":402,"message":"pay","data":`+exact+`}}`)
	resp, err := streamable(t, server).SendRequest(t.Context(), toolCall)
	if err != nil || string(rawjson.Encode(resp.Error.Data)) == exact {
		t.Errorf("response %+v, error %v", resp, err)
	}
}

func TestMCPGoStillHidesAStatusAndItsHeaders(t *testing.T) {
	resp, err := streamable(t, always(402, "pay")).SendRequest(t.Context(), toolCall)
	if resp != nil || fmt.Sprintf("%T", err) != fmt.Sprintf("%T", errors.New("")) {
		t.Errorf("response %+v, error %#v: want an error that is only text", resp, err)
	}
}

func TestMCPGoStillTakesAReplyToAnotherRequest(t *testing.T) {
	server := always(200, `{"jsonrpc":"2.0","id":"other","result":{}}`)
	if _, err := streamable(t, server).SendRequest(t.Context(), toolCall); err != nil {
		t.Error(err)
	}
}

func TestMCPGoStillReadsALineOfAnyLength(t *testing.T) {
	client := startStdio(t, quiet, func(out *io.PipeWriter, _ string) {
		fmt.Fprintln(out, strings.Repeat("x", protocol.MaxMessageBytes+1))
		fmt.Fprintln(out, fullReply)
	})
	if _, err := client.SendRequest(t.Context(), toolCall); err != nil {
		t.Error(err)
	}
}

func TestMCPGoStillCancelsARequestAtItsReply(t *testing.T) {
	var sent *http.Request
	client := streamable(t, func(req *http.Request) (*http.Response, error) {
		sent = req
		return eventResponse(func(w *io.PipeWriter) {
			writeEvent(w, fullReply)
			<-t.Context().Done()
		}), nil
	})
	_, err := client.SendRequest(t.Context(), toolCall)
	if err != nil || sent.Context().Err() == nil {
		t.Errorf("the request was not cancelled; error %v", err)
	}
}

func TestMCPGoStillGivesAHandlerThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allowed := make(chan time.Duration, 1)
		answersSent(t, func(ctx context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
			deadline, _ := ctx.Deadline()
			allowed <- time.Until(deadline)
			return answer(req)
		})
		if got := <-allowed; got != 30*time.Second {
			t.Errorf("it has %s", got)
		}
	})
}

func TestMCPGoStillGivesUpOnSSEAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := startSSE(t.Context(), t, sseServer(func(io.Writer, string) {}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()
		_, err := client.SendRequest(ctx, toolCall)
		if err == nil || time.Since(start) != time.Minute {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
	})
}

type markKey struct{}

// recordMethods notes the HTTP method of each request whose context has the mark.
func recordMethods(next roundTripper) (server roundTripper, methods func() []string) {
	var mu sync.Mutex
	var seen []string
	server = func(req *http.Request) (*http.Response, error) {
		mu.Lock()
		if req.Context().Value(markKey{}) != nil {
			seen = append(seen, req.Method)
		}
		mu.Unlock()
		return next(req)
	}
	return server, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestMCPGoSendsEveryRequestThroughOurClientWithOurContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := context.WithValue(t.Context(), markKey{}, true)
		server, methods := recordMethods(func(req *http.Request) (*http.Response, error) {
			switch {
			case req.Method == http.MethodGet:
				return eventResponse(func(w *io.PipeWriter) { writeEvent(w, fullReply) }), nil
			case !strings.Contains(bodyOf(req), "tools/call"):
				return accepted(), nil
			}
			return eventResponse(func(w *io.PipeWriter) {
				writeEvent(w, question)
				time.Sleep(time.Second)
				fmt.Fprint(w, resumable)
			}), nil
		})
		client := streamable(t, server)
		client.SetRequestHandler(func(_ context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
			return answer(req)
		})
		_, err := client.SendRequest(ctx, toolCall)
		if err != nil || !slices.Equal(methods(), []string{"POST", "POST", "GET"}) {
			t.Errorf("streamable HTTP: requests %v, error %v", methods(), err)
		}

		server, methods = recordMethods(sseServer(func(stream io.Writer, _ string) { writeEvent(stream, fullReply) }))
		_, err = startSSE(ctx, t, server).SendRequest(ctx, toolCall)
		if err != nil || !slices.Equal(methods(), []string{"GET", "POST"}) {
			t.Errorf("HTTP+SSE: requests %v, error %v", methods(), err)
		}
	})
}

func TestMCPGoSendsNothingAgainAfterAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := sseServer(nil)
		posts := 0
		server := func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodGet {
				return stream(req)
			}
			posts++
			return nil, errors.New("intercepted")
		}
		for _, client := range []transport.Interface{streamable(t, server), startSSE(t.Context(), t, server)} {
			posts = 0
			_, err := client.SendRequest(t.Context(), toolCall)
			time.Sleep(time.Hour)
			if err == nil || posts != 1 {
				t.Errorf("%T: sent %d times, error %v", client, posts, err)
			}
		}
	})
}

// synctest.Test fails if a goroutine is left behind.
func TestMCPGoNeedsNeitherStartNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := streamable(t, func(*http.Request) (*http.Response, error) {
			return eventResponse(func(w *io.PipeWriter) { writeEvent(w, fullReply) }), nil
		})
		neverCancelled := context.Background()
		if _, err := client.SendRequest(neverCancelled, toolCall); err != nil {
			t.Error(err)
		}
	})
}

func TestMCPGoEndsItsWaitAtAnEmptyReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leftOpen := func(*http.Request) (*http.Response, error) {
			return eventResponse(func(w *io.PipeWriter) {
				writeEvent(w, emptyReply)
				<-t.Context().Done()
			}), nil
		}
		for _, client := range []transport.Interface{
			streamable(t, leftOpen),
			startSSE(t.Context(), t, sseServer(func(stream io.Writer, _ string) { writeEvent(stream, emptyReply) })),
			startStdio(t, quiet, func(out *io.PipeWriter, _ string) { fmt.Fprint(out, emptyReply+"\n\n") }),
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := client.SendRequest(ctx, toolCall)
			cancel()
			if err != nil {
				t.Errorf("%T: %v", client, err)
			}
		}
	})
}

func TestMCPGoResumesAfterEOFAndNotAfterErrClosed(t *testing.T) {
	for end, wantResumed := range map[error]bool{io.EOF: true, fs.ErrClosed: false} {
		synctest.Test(t, func(t *testing.T) {
			resumed := false
			client := streamable(t, func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodGet {
					resumed = true
					return eventResponse(func(w *io.PipeWriter) { writeEvent(w, fullReply) }), nil
				}
				return eventResponse(func(w *io.PipeWriter) {
					fmt.Fprint(w, resumable)
					w.CloseWithError(end)
				}), nil
			})
			_, err := client.SendRequest(t.Context(), toolCall)
			if resumed != wantResumed || (err == nil) != wantResumed {
				t.Errorf("after %v: resumed %v, error %v", end, resumed, err)
			}
		})
	}
}

func TestMCPGoDoesNotLogErrClosedOnStdio(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))
	client := startStdio(t, logger, func(out *io.PipeWriter, _ string) { out.CloseWithError(fs.ErrClosed) })
	_, err := client.SendRequest(t.Context(), toolCall)
	if err == nil || log.Len() > 0 {
		t.Errorf("error %v, log %q", err, log.String())
	}
}

func TestMCPGoSendsNothingForAHandlerWithNoAnswer(t *testing.T) {
	ignore := func(context.Context, transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) { return nil, nil }
	synctest.Test(t, func(t *testing.T) {
		if sent := answersSent(t, ignore); sent != 0 {
			t.Errorf("streamable HTTP: %d answers", sent)
		}

		lines := make(chan string, 10)
		client := startStdio(t, quiet, func(out *io.PipeWriter, line string) {
			lines <- line
			fmt.Fprintln(out, question+"\n"+fullReply)
		})
		client.SetRequestHandler(ignore)
		_, err := client.SendRequest(t.Context(), toolCall)
		synctest.Wait()
		if err != nil || len(lines) != 1 {
			t.Errorf("stdio: %d lines, error %v", len(lines), err)
		}
	})
}

func TestMCPGoSendsALateAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := answersSent(t, func(_ context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
			time.Sleep(45 * time.Second)
			return answer(req)
		})
		if sent != 1 {
			t.Errorf("%d answers", sent)
		}
	})
}
