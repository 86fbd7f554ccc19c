package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/rogpeppe/go-internal/testscript"

	"x402.example/x402/internal/paytest"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/protocol"
)

func init() { scriptCommands["channelshop"] = controlChannelShop }

var channelShops sync.Map // a script → *channelShop

// channelShop sells calls at a cent each through channels, on a model chain.
type channelShop struct {
	chain *paytest.Chain
	offer json.RawMessage

	mu    sync.Mutex
	books *paytest.ChannelServer
	// habit is how it meets a refund: honest, refuse, pretend, overstate, mute or late.
	habit string
	// last is the last voucher that it was sent, and highest is the highest.
	last    paytest.Voucher
	highest protocol.USD
	served  int
}

// channelshop serves the tool "echo" at $SHOP and a page at $PAGE, both for those who send "X-Key: k".
// $MOVED/within redirects to the page, and $MOVED/away to a copy on another origin.
// With arguments it acts on that shop:
//
//	refunds HABIT   sets how it meets a refund
//	withdraw        starts a withdrawal from the last channel, as its payer could elsewhere
//	report          prints how many calls it has served, and its highest voucher
func controlChannelShop(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) == 0 {
		startChannelShop(ts)
		return
	}
	found, _ := channelShops.Load(ts)
	shop := found.(*channelShop)
	shop.mu.Lock()
	defer shop.mu.Unlock()
	switch args[0] {
	case "refunds":
		shop.habit = args[1]
	case "withdraw":
		shop.chain.StartWithdrawal(shop.last.Channel)
	case "report":
		fmt.Fprintf(ts.Stdout(), "served %d, highest %s\n", shop.served, shop.highest)
	default:
		ts.Fatalf("channelshop cannot %s", args[0])
	}
}

func startChannelShop(ts *testscript.TestScript) {
	chain := paytest.NewUnservedChain()
	chain.Pass(time.Since(chain.Now()) - time.Hour) // its clock then moves on without ending a signature's life
	offer := paytest.Offer(protocol.Cent, paytest.By(paytest.Channel, chain.Now()))
	shop := &channelShop{chain: chain, offer: offer, books: chain.NewChannelServer()}
	channelShops.Store(ts, shop)

	tools := server.NewMCPServer("channels", "1")
	tools.AddTool(mcp.NewTool("echo", mcp.WithString("text", mcp.Required())), shop.callTool)
	routes := http.NewServeMux()
	routes.Handle("/mcp", server.NewStreamableHTTPServer(tools))
	routes.HandleFunc("POST /page", shop.servePage)
	elsewhere := httptest.NewServer(http.HandlerFunc(shop.servePage))
	ts.Defer(elsewhere.Close)
	routes.Handle("POST /moved/within", http.RedirectHandler("/page", http.StatusTemporaryRedirect))
	routes.Handle("POST /moved/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "k" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	node := httptest.NewServer(chain)
	ts.Defer(site.Close)
	ts.Defer(node.Close)
	ts.Setenv("SHOP", site.URL+"/mcp")
	ts.Setenv("PAGE", site.URL+"/page")
	ts.Setenv("MOVED", site.URL+"/moved")
	ts.Setenv(nodeVariable(protocol.BaseSepolia), node.URL)
}

// callTool checks its arguments before it asks for payment, as servers in TypeScript do. The text "fail" fails.
func (s *channelShop) callTool(_ context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	text := r.GetString("text", "")
	if text == "" {
		return mcp.NewToolResultError("text is required"), nil
	}
	var payment json.RawMessage
	if r.Params.Meta != nil {
		payment = rawjson.Encode(r.Params.Meta.AdditionalFields[protocol.MetaPayment])
	}
	challenge, receipt := s.answer(payment, text == "fail")
	if challenge != nil {
		return mcp.NewToolResultError(string(rawjson.Encode(challenge))), nil
	}
	if receipt == nil {
		return mcp.NewToolResultError("it broke"), nil
	}
	result := mcp.NewToolResultText(text)
	result.Meta = mcp.NewMetaFromMap(map[string]any{protocol.MetaReceipt: receipt})
	return result, nil
}

// servePage hangs up if it has no receipt, or after "?hang-up". With "?gateway" it times out as a gateway instead.
func (s *channelShop) servePage(w http.ResponseWriter, r *http.Request) {
	payment, _ := protocol.DecodeBase64(r.Header.Get(protocol.HeaderPayment))
	challenge, receipt := s.answer(payment, false)
	if challenge != nil {
		w.Header().Set(protocol.HeaderChallenge, protocol.EncodeBase64(rawjson.Encode(challenge)))
		w.WriteHeader(http.StatusPaymentRequired)
		return
	}
	if receipt == nil && r.URL.Query().Has("gateway") {
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	if receipt == nil || r.URL.Query().Has("hang-up") {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(protocol.HeaderReceipt, protocol.EncodeBase64(rawjson.Encode(receipt)))
	fmt.Fprintln(w, "the page")
}

// answer gives neither a challenge nor a receipt for a call that fails.
func (s *channelShop) answer(payment json.RawMessage, fail bool) (*protocol.Challenge, *protocol.Receipt) {
	if !paytest.IsVoucher(payment) {
		return &protocol.Challenge{Version: 2, Accepts: []json.RawMessage{s.offer}}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.chain.Pass(30 * time.Second) // so that what it has done is final
	v := paytest.ReadVoucher(payment)
	s.last, s.highest = v, max(s.highest, v.Total)
	if v.Refund {
		return s.refund(v)
	}
	if why := s.books.Verify(v, protocol.Cent); why != "" {
		return s.books.Book(v.Channel).Challenge(v, why, s.offer), nil
	}
	if fail {
		return nil, nil
	}
	s.served++
	transaction, _ := s.books.Charge(v, protocol.Cent, protocol.Cent)
	return nil, s.books.Book(v.Channel).Receipt(v, protocol.Cent, transaction)
}

func (s *channelShop) refund(v paytest.Voucher) (*protocol.Challenge, *protocol.Receipt) {
	book := s.books.Book(v.Channel)
	why := s.books.Verify(v, 0)
	switch s.habit {
	case "refuse":
		why = cmp.Or(why, "no refunds\x1b[2J")
	case "overstate":
		book.Charged += protocol.Dollar
		why = paytest.WrongTotal
	case "late":
		time.AfterFunc(time.Second, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.books.Refund(v)
			s.chain.Pass(30 * time.Second)
		})
		return nil, nil
	case "pretend":
		book.Balance = book.Charged
		return nil, book.Receipt(v, 0, "0x01")
	}
	if why != "" {
		return book.Challenge(v, why, s.offer), nil
	}
	transaction, _ := s.books.Refund(v)
	if s.habit == "mute" {
		return nil, nil
	}
	return nil, s.books.Book(v.Channel).Receipt(v, 0, transaction)
}
