// Package sim has only tests: a seeded simulation of several processes that pay from one
// ledger while they crash, their disk fails, the node lags and sellers cheat.
//
// The payer, the ledger, the signatures and the RPC client are the real ones. One
// goroutine runs at a time, so a seed decides everything but the random nonces and ids.
//
//	go test ./internal/sim -run Simulation -v -timeout 1h -runs 2000
//	go test ./internal/sim -run Simulation -v -runs 1 -seed 1234
package sim
