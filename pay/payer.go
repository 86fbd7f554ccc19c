// Package pay is the purchase loop: call, read the challenge, check it against
// rules and limits, get consent, sign, record, and retry once.
//
// It is the only way to a payment signature. Start with Payer.Buy.
package pay

import (
	"encoding/json"
	"net/url"
	"time"

	"x402.example/x402/protocol"
)

// Purchase is one request that may cost money.
type Purchase struct {
	protocol.Scope
	// URL is what was dialled, or nil for a server that has none.
	URL *url.URL
	// Arguments are shown and recorded. With the scope, the URL and the wallet, they identify the request.
	Arguments json.RawMessage
	// Timeout bounds an unpaid attempt. A paid one waits as long as its signature lives, and 30 s more.
	Timeout time.Duration
}
