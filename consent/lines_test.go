package consent

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"x402.example/x402/protocol"
)

const (
	payee = "0x209693Bc6afc0C5328bA36FaF03C514EF312287C"
	other = "0x857b06519E91e3A54538791bDbb0E22373e36b66"
)

func sample() Request {
	asset, _ := protocol.Assets(nil).Named(protocol.Base, "")
	return Request{
		Scope:     protocol.Scope{Server: "https://tools.example/mcp", Tool: "search"},
		Arguments: json.RawMessage("{\n\"query\": \"pay as you go\"}"),
		Left:      new(10 * protocol.Dollar),
		Quote: &protocol.Quote{
			Offer: protocol.Offer{Scheme: "exact", Network: protocol.Base, Amount: big.NewInt(10000), PayTo: payee},
			Asset: asset, Price: protocol.Cent, Payer: "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266",
		},
	}
}

func shown(r Request) string {
	var b strings.Builder
	for _, line := range r.Lines() {
		b.WriteString(line.Label + ": " + line.Value + "\n")
	}
	return b.String() + r.Question()
}

func TestEveryTermIsShown(t *testing.T) {
	signIn := &SignIn{
		Domain: "tools.example", URI: "https://tools.example/in", Statement: "Welcome",
		Resources: []string{"urn:a", "urn:b"}, Network: protocol.Base, Address: other,
	}
	for _, c := range []struct {
		change func(*Request)
		want   []string
	}{
		{func(*Request) {},
			[]string{"Server: https://tools.example/mcp", "Tool: search", `{"query":"pay as you go"}`, "From: 0xf39F",
				"base (REAL money)", "$10.00 left, $9.99 after", payee + " (new payee)",
				"$0.01 = 0.01 USDC (first", "Pay $0.01 of REAL money?"}},
		{func(r *Request) { r.Quote.Network = protocol.BaseSepolia }, []string{"base-sepolia (test money)"}},
		{func(r *Request) { r.Scope.Agent, r.MustAsk, r.Left = "bot", true, nil },
			[]string{"Agent: bot", `"ask" rule`, "no limit"}},
		{func(r *Request) { r.Quote.Scheme, r.Quote.UpTo = "upto", true },
			[]string{"Metered: the seller may charge up to $0.01 (upto)", "Price: up to $0.01", "Pay up to $0.01"}},
		{func(r *Request) { r.Quote.Permit = true }, []string{"move exactly 0.01 USDC"}},
		{func(r *Request) { r.Quote.NeedsAllowance = true }, []string{"allowance"}},
		{func(r *Request) { r.Quote.Upfront = true }, []string{"even if it then fails"}},
		{func(r *Request) { r.Quote.LockedUntil = time.Now().Add(7 * protocol.Day) }, []string{"locked for 7 days, until 2"}},
		{func(r *Request) { r.Quote.Splits = []protocol.Split{{PayTo: other, Amount: big.NewInt(2000)}} },
			[]string{"0.002 USDC of it to " + other}},
		{func(r *Request) { r.Last = &Last{payee, protocol.Cent} },
			[]string{payee + " (as last time)", "USDC (as last time)"}},
		{func(r *Request) { r.Last = &Last{other, protocol.Cent / 2} },
			[]string{"Last paid: " + other, payee + " (CHANGED", "was $0.005"}},
		{func(r *Request) { r.PaidBefore = true }, []string{payee + " (paid before)"}},
		{func(r *Request) { r.Last, r.PaidBefore = &Last{other, protocol.Cent}, true },
			[]string{payee + " (CHANGED: paid before)"}},
		{func(r *Request) { r.Run = &Run{Rows: 400, Most: new(4 * protocol.Dollar)} },
			[]string{"400 rows, at most $4.00", "for each row?", "This row: {", "the batch stops"}},
		{func(r *Request) { r.Run = &Run{} }, []string{"no bound"}},
		{func(r *Request) { r.SignIn = signIn },
			[]string{"Welcome", "urn:a urn:b", "https://tools.example/in", other + " on base", "Sign in and pay"}},
		{func(r *Request) { r.SignIn, r.Quote = signIn, nil }, []string{"Sign in to tools.example? This moves no money."}},
	} {
		r := sample()
		c.change(&r)
		for _, want := range c.want {
			if !strings.Contains(shown(r), want) {
				t.Errorf("%q is missing from:\n%s", want, shown(r))
			}
		}
	}
}
