package remote

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/internal/jsonrpc"
)

const (
	bridgedCall     = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search"}}`
	bridgedProgress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`
	bridgedReply    = `{"jsonrpc":"2.0","id":1,"result":{}}`
)

// bridgeCall runs a bridge to a wallet that answers a call with some events. It gives
// what the bridge has written, and the method by which it has told the wallet of the result.
func bridgeCall(t *testing.T, in io.Reader, events func() []string) (written, told string) {
	t.Helper()
	methods := make(chan string, 1)
	wallet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		method := jsonrpc.Parse(body).Method
		switch method {
		case "tools/call":
			w.Header().Set("Content-Type", "text/event-stream")
			for _, event := range events() {
				_, _ = io.WriteString(w, "data: "+event+"\n\n")
			}
		case methodAck, methodNack:
			methods <- method
			w.WriteHeader(http.StatusAccepted)
		}
	}))
	t.Cleanup(wallet.Close)
	client, err := New(Settings{Address: wallet.URL, Token: "x402_" + strings.Repeat("A", 43)})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := client.Bridge(t.Context(), ProxyRequest{}, in, &out); err != nil {
		t.Fatal(err)
	}
	return out.String(), <-methods
}

// A gateway in front of the wallet may end a stream as if it were whole.
func TestABridgeAcknowledgesOnlyAReplyThatItHasPassedOn(t *testing.T) {
	for want, events := range map[string][]string{
		methodNack: {bridgedProgress},
		methodAck:  {bridgedProgress, bridgedReply},
	} {
		_, told := bridgeCall(t, strings.NewReader(bridgedCall), func() []string { return events })
		if told != want {
			t.Errorf("after %q the wallet was told %s", events, told)
		}
	}
}

func TestABridgeHasTheWalletKeepAReplyThatComesAfterAShutdown(t *testing.T) {
	in, hungUp := relaytest.HangUpAfter(bridgedCall)
	written, told := bridgeCall(t, in, func() []string {
		<-hungUp
		return []string{bridgedReply}
	})
	if written != bridgedReply+"\n" || told != methodNack {
		t.Errorf("the bridge wrote %q, and the wallet was told %s", written, told)
	}
}
