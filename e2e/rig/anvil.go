package rig

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/ethclient"
)

// startAnvil starts a fresh chain and connects to it.
func (r *Rig) startAnvil(ctx context.Context) error {
	cache, err := os.MkdirTemp("", "x402-anvil-")
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _ = os.RemoveAll(cache) })

	// A transaction is mined at once, and an empty block every second besides:
	// eth_call sees the last block's time, which would otherwise stand still.
	cmd := Command(r.assets.Anvil, "--host", "127.0.0.1", "--port", "0",
		"--chain-id", strconv.Itoa(ChainID), "--accounts", "1",
		"--block-time", "1", "--mixed-mining", "--cache-path", cache)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.closers = append(r.closers, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	timeout := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	defer timeout.Stop()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if addr, ok := strings.CutPrefix(lines.Text(), "Listening on "); ok {
			go func() { _, _ = io.Copy(io.Discard, stdout) }() // anvil logs every request and blocks on a full pipe
			r.RPC = "http://" + addr
			r.Eth, err = ethclient.DialContext(ctx, r.RPC)
			return err
		}
	}
	return errors.New("it ended or timed out before listening")
}
