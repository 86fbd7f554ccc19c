package protocol

import (
	"cmp"
	"net/http"
	"strings"

	"x402.example/x402/fault"
)

// Headers of x402 over HTTP.
const (
	HeaderChallenge = "Payment-Required"
	HeaderPayment   = "Payment-Signature"
	HeaderReceipt   = "Payment-Response"
	HeaderPaymentV1 = "X-Payment"
	HeaderReceiptV1 = "X-Payment-Response"
	HeaderSignIn    = "Sign-In-With-X"
)

// PaymentHeader names the header in which a payment of this version travels.
func PaymentHeader(version int) string {
	if version == 1 {
		return HeaderPaymentV1
	}
	return HeaderPayment
}

// HTTPChallenge finds the challenge in a 402 response: in its header, else in
// its body. It returns nil, with no error, if there is none.
func HTTPChallenge(header http.Header, body []byte) (*Challenge, error) {
	if c, err := ParseChallenge(decodeObject(header.Get(HeaderChallenge))); c != nil || err != nil {
		return c, err
	}
	c, err := ParseChallenge(body)
	if c == nil && err == nil && strings.HasPrefix(strings.ToLower(header.Get("WWW-Authenticate")), "payment ") {
		return nil, ErrMPP()
	}
	return c, err
}

// ErrMPP explains a challenge of the Machine Payments Protocol, which looks much like one of ours.
func ErrMPP() error {
	return fault.NoOffer.New("the server wants payment by the Machine Payments Protocol (MPP), which is not x402")
}

// HTTPReceipt finds the receipt in a response's headers, or returns nil.
func HTTPReceipt(header http.Header) *Receipt {
	if value := cmp.Or(header.Get(HeaderReceipt), header.Get(HeaderReceiptV1)); value != "" {
		return ParseReceipt([]byte(value))
	}
	return nil
}
