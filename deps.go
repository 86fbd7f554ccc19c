//go:build deps

// Package x402 pins the libraries that are not imported yet.
package x402

import (
	_ "al.essio.dev/pkg/shellescape"
	_ "charm.land/huh/v2"
	_ "github.com/creack/pty"
	_ "github.com/ethereum/go-ethereum/accounts/abi"
	_ "github.com/ethereum/go-ethereum/accounts/keystore"
	_ "github.com/ethereum/go-ethereum/signer/core/apitypes"
	_ "github.com/gagliardetto/solana-go"
	_ "github.com/go-json-experiment/json"
	_ "github.com/gofrs/flock"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/mark3labs/mcp-go/client/transport"
	_ "github.com/mr-tron/base58"
	_ "github.com/natefinch/atomic"
	_ "github.com/rogpeppe/go-internal/testscript"
	_ "github.com/santhosh-tekuri/jsonschema/v6"
	_ "github.com/spf13/cobra"
	_ "github.com/spf13/cobra/doc"
	_ "github.com/tailscale/hujson"
	_ "github.com/tidwall/gjson"
	_ "github.com/zalando/go-keyring"
	_ "golang.org/x/sync/errgroup"
	_ "golang.org/x/term"
	_ "golang.org/x/text/encoding/unicode"
	_ "modernc.org/sqlite"
	_ "pgregory.net/rapid"
	_ "rsc.io/qr"
)
