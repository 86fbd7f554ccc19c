package paywall_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/tidwall/gjson"

	"x402.example/x402/paywall"
	"x402.example/x402/paywall/facilitator"
	"x402.example/x402/protocol"
)

func Example() {
	ctx := context.Background()
	// For real money, use facilitator.New and a network such as protocol.Base.
	wall, err := paywall.New(ctx, paywall.Config{Facilitator: facilitator.Play{}})
	if err != nil {
		log.Fatal(err)
	}
	defer wall.Close(ctx)
	search, err := wall.Tool(ctx, paywall.Listing{Name: "search", Prices: []paywall.Price{
		{Amount: protocol.Cent, Network: protocol.Demo, PayTo: "0x209693Bc6afc0C5328bA36FaF03C514EF312287C"},
	}})
	if err != nil {
		log.Fatal(err)
	}
	handler := search.Wrap(func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return json.RawMessage(`{"content":[{"type":"text","text":"found it"}]}`), nil
	})

	result, _ := handler(ctx, json.RawMessage(`{"name":"search","arguments":{"query":"x402"}}`))
	fmt.Println(gjson.GetBytes(result, "structuredContent.[error,accepts.0.amount]"))
	// Output: ["Payment required","10000"]
}
