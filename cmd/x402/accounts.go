package main

import (
	"os"
	"sync"

	"x402.example/x402/internal/config"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
	"x402.example/x402/wallet"
)

// accounts says which account pays on each network.
func (a *app) accounts(*config.Config) pay.Accounts {
	key := sync.OnceValues(func() (*wallet.Key, error) { return wallet.ParseKey(os.Getenv("X402_PRIVATE_KEY")) })
	return func(network protocol.Network) (wallet.Account, error) {
		if _, set := os.LookupEnv("X402_PRIVATE_KEY"); !set {
			return pay.From()(network)
		}
		k, err := key()
		if err != nil {
			return nil, err
		}
		return pay.From(k)(network)
	}
}
