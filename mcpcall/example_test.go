package mcpcall_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/tidwall/gjson"

	"x402.example/x402/budget"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/demo"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
	"x402.example/x402/wallet"
)

// demoShop connects to the demo, and opens a ledger that lasts until done is called.
// A program would give a URL or a Command, and keep its ledger.
func demoShop() (conn *mcpcall.Conn, ledger *budget.Ledger, done func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	if ledger, err = budget.Open(context.Background(), filepath.Join(dir, "ledger.db")); err != nil {
		log.Fatal(err)
	}
	conn = mcpcall.Connect(mcpcall.Server{Name: "demo", Open: func() (transport.Interface, error) {
		server, err := demo.Server()
		if err != nil {
			return nil, err
		}
		return transport.NewInProcessTransport(server), nil
	}})
	return conn, ledger, func() {
		conn.Close()
		ledger.Close()
		os.RemoveAll(dir)
	}
}

func ExampleConn_Buy() {
	conn, ledger, done := demoShop()
	defer done()

	out, err := conn.Buy(context.Background(), &pay.Payer{Ledger: ledger}, pay.Purchase{Yes: true},
		mcpcall.Call{Name: "wordcount", Arguments: json.RawMessage(`{"text":"pay as you go"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gjson.GetBytes(out.Result, "content.0.text"), "words for", out.Payment.Amount)
	// Output: 4 words for $0.01
}

// Any tool-call function will do. Each guard can refuse, and then nothing is signed.
func ExampleBuy() {
	ctx := context.Background()
	conn, ledger, done := demoShop()
	defer done()
	var callTool mcpcall.Func = conn.CallTool

	// The budget binds every goroutine and process that shares the ledger.
	if err := ledger.SetLimit(ctx, budget.Limit{Period: budget.Period(24 * time.Hour), Amount: protocol.Cent}); err != nil {
		log.Fatal(err)
	}
	key, err := wallet.Generate(protocol.EVM) // pays on real chains; the demo has a play key
	if err != nil {
		log.Fatal(err)
	}
	payer := &pay.Payer{
		Ledger:   ledger,
		Accounts: pay.From(key),
		Policies: []policy.Func{func(q protocol.Quote) error {
			if q.PayTo != demo.Payee {
				return errors.New("not a payee that we know")
			}
			return nil
		}},
		Consent: func(_ context.Context, r consent.Request) (consent.Answer, error) {
			if r.Scope.Tool == "sha256" {
				return consent.Decline, nil
			}
			return consent.Once, nil
		},
	}
	purchase := pay.Purchase{
		Scope:  protocol.Scope{Server: "my-server"},
		Narrow: policy.Conditions{MaxAmount: new(2 * protocol.Cent), Network: protocol.Demo, Scheme: "exact"},
	}
	for _, tool := range []string{"keywords", "sha256", "wordcount", "wordcount"} {
		out, err := mcpcall.Buy(ctx, payer, purchase, callTool, mcpcall.Call{Name: tool, Arguments: json.RawMessage(`{"text":"hello"}`)})
		if err != nil {
			fmt.Println(tool, "refused:", fault.Of(err).Code)
			continue
		}
		fmt.Println(tool, "paid:", out.Payment.Amount)
	}
	// Output:
	// keywords refused: max_amount_exceeded
	// sha256 refused: consent_declined
	// wordcount paid: $0.01
	// wordcount refused: budget_exceeded
}

// A caller that drives the retry itself needs only the _meta.
func ExamplePaymentMeta() {
	ctx := context.Background()
	conn, ledger, done := demoShop()
	defer done()
	call := mcpcall.Call{Name: "wordcount", Arguments: json.RawMessage(`{"text":"pay as you go"}`)}
	send := func() pay.Reply {
		resp, err := conn.CallTool(ctx, call)
		if err != nil {
			log.Fatal(err)
		}
		reply, err := resp.Reply()
		if err != nil {
			log.Fatal(err)
		}
		return reply
	}

	purchase := pay.Purchase{Scope: protocol.Scope{Server: "my-server", Tool: call.Name}, Yes: true}
	meta, out, err := mcpcall.PaymentMeta(ctx, &pay.Payer{Ledger: ledger}, purchase, send().Challenge)
	if err != nil {
		log.Fatal(err)
	}
	call.Meta = meta
	fmt.Println(out.Payment.Amount, out.Payment.State, send().Receipt.Success)
	// Output: $0.01 held true
}

func ExampleMeta_WithProof() {
	meta := mcpcall.Meta{"mine": json.RawMessage(`1`)}.WithProof("eyJhIjoxfQ==") // from siwx.Challenge.Sign
	fmt.Println(len(meta), meta.Proof())
	// Output: 2 eyJhIjoxfQ==
}
