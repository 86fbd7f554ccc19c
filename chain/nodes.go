// Package chain asks blockchains, over JSON-RPC, what has happened on them.
package chain

import "x402.example/x402/protocol"

// Nodes finds the RPC node of each network. It is safe for concurrent use, and its zero value uses the built-in public ones.
type Nodes struct {
	// URLs replaces the built-in URL of a network.
	URLs map[protocol.Network]string
}
