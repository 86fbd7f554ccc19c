package siwx_test

import (
	"fmt"
	"log"
	"net/url"
	"time"

	"x402.example/x402/protocol"
	"x402.example/x402/siwx"
	"x402.example/x402/wallet"
)

func Example() {
	server := &url.URL{Scheme: "https", Host: "api.example.com", Path: "/mcp"}
	key, err := wallet.Generate(protocol.EVM)
	if err != nil {
		log.Fatal(err)
	}

	// The seller adds a sign-in challenge to its demand for payment.
	invitation := siwx.NewChallenge(server, "Welcome back", []protocol.Network{protocol.Base}, time.Now())
	extensions := protocol.Extensions{protocol.ExtSignIn: invitation.Extension()}

	// The buyer makes sure that it is for the server that was dialled, and signs.
	challenge, err := siwx.Offered(extensions)
	if err != nil {
		log.Fatal(err)
	}
	if err := challenge.Check(siwx.Pins{Dialled: server}); err != nil {
		log.Fatal(err)
	}
	encoded, err := challenge.Sign(challenge.Networks[0], key)
	if err != nil {
		log.Fatal(err)
	}

	// The seller learns who is calling. To any other seller the proof is worthless.
	proof, err := siwx.Decode(encoded)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(proof.Verify(server, time.Now()), proof.Address == key.Address())
	fmt.Println(proof.Verify(&url.URL{Scheme: "https", Host: "other.example"}, time.Now()))
	// Output:
	// <nil> true
	// the sign-in is for domain "api.example.com", but the server is "other.example"
}
