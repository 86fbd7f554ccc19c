package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"x402.example/x402/e2e/rig"
)

// holdPaid keeps each paid request from its seller until release is called.
func holdPaid(t *testing.T, interceptor *rig.Interceptor) (release func()) {
	released := make(chan struct{})
	interceptor.OnPaid(func(w http.ResponseWriter, forward func(http.ResponseWriter)) {
		<-released
		forward(w)
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func awaitPaid(t *testing.T, interceptor *rig.Interceptor, n int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " payments"), func() bool { return len(interceptor.Paid()) == n })
}

func numberedRows(n int) string {
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, "{\"text\":\"row %d\"}\n", i)
	}
	return rows.String()
}

func TestThreeRunsIntoAFullDiskAndOneToATerminalPayOnce(t *testing.T) {
	t.Parallel()
	u, interceptor := shared.NewUser(t), rig.NewInterceptor(t, shared.MCP)
	call := []string{"call", interceptor.URL, "exact", "text=precious", "--yes"}
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	rig.Check(t, err)
	defer full.Close()
	for range 3 {
		cmd := u.Command(call...)
		cmd.Stdout = full
		rig.Launch(t, cmd).Wait().Want(7)
	}

	term, cmd := rig.NewTerminal(t), u.Command(call...)
	cmd.Stdout = term.TTY
	run := term.Start(cmd)
	term.Expect("precious")
	run.Wait().Want(0)
	if n := len(interceptor.Paid()); n != 1 {
		t.Errorf("the seller was sent a payment %d times", n)
	}
	u.WantSpent(rig.Cent)
}

func TestAgentThatTimesOutAndRepeatsItsCallPaysOnce(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		u, interceptor := shared.NewUser(t), rig.NewInterceptor(t, shared.MCP)
		release := holdPaid(t, interceptor)
		agent := startAgent(t, u, version, nil, interceptor.URL, "--yes")
		ctx, timeOut := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		calls.Go(func() {
			_, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: "exact", Arguments: map[string]any{"text": "hello"}})
			if err == nil {
				t.Error("the first call was answered")
			}
		})
		awaitPaid(t, interceptor, 1)
		time.Sleep(time.Second) // after a shorter time-out, the repeat does not wait for the cancellation that it overtakes
		timeOut()
		calls.Wait()

		before := len(interceptor.Requests())
		calls.Go(func() {
			wantFields(t, agent.call("exact"), map[string]string{
				"content.0.text": `echo {"text":"hello"}`, agentCost + "amount": "0.00",
			})
		})
		rig.Eventually(t, "the repeat to overlap the first call", func() bool {
			return len(interceptor.Requests()) > before
		})
		release()
		calls.Wait()
		interceptor.WantSignatures(t, 1)
		u.WantSpent(rig.Cent)
	})
}

func TestProxyStoppedMidPaymentKeepsTheResultForTheNext(t *testing.T) {
	t.Parallel()
	u, interceptor := shared.NewUser(t), rig.NewInterceptor(t, shared.MCP)
	release := holdPaid(t, interceptor)
	agent := startAgent(t, u, "", nil, interceptor.URL, "--yes")
	var first sync.WaitGroup
	first.Go(func() { agent.call("exact") })
	awaitPaid(t, interceptor, 1)
	rig.Check(t, agent.command.Command.Process.Signal(syscall.SIGTERM))

	next := startAgent(t, u, "", nil, interceptor.URL, "--yes")
	release()
	wantFields(t, next.call("exact"), map[string]string{
		agentCost + "amount": "0.00", agentCost + "payment.state": "settled",
	})
	first.Wait()
	u.WantSpent(rig.Cent)
	interceptor.WantSignatures(t, 1)
}

// forEachStdioProxy runs a check with the arguments of a proxy that has its own wallet, and with those of a bridge.
func forEachStdioProxy(t *testing.T, check func(t *testing.T, u *rig.User, seller *rig.Interceptor, args ...string)) {
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		seller := rig.NewInterceptor(t, shared.MCP)
		check(t, shared.NewUser(t), seller, seller.URL, "--yes")
	})
	t.Run("remote", func(t *testing.T) {
		t.Parallel()
		w, u := newWallet(t), shared.NewUser(t)
		agent := w.addAgent("ann", "--budget", "1", "--max-amount", "0.01")
		w.listen("127.0.0.1:0")
		u.Env["X402_REMOTE"], u.Env["X402_TOKEN"] = w.remote, agent.token
		delete(u.Env, "X402_PRIVATE_KEY")
		check(t, u, w.seller, "shop")
	})
}

// closeInputMidPayment starts a proxy, sends it a call, and closes its input some time after the payment has left.
func closeInputMidPayment(t *testing.T, cmd *exec.Cmd, seller *rig.Interceptor) *rig.Process {
	t.Helper()
	input, err := cmd.StdinPipe()
	rig.Check(t, err)
	proxy := rig.Launch(t, cmd)
	_, err = fmt.Fprintln(input,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exact","arguments":{"text":"hello"}}}`)
	rig.Check(t, err)
	awaitPaid(t, seller, 1)
	time.Sleep(time.Second) // an input that ends at once is taken for a pipe's
	rig.Check(t, input.Close())
	time.Sleep(time.Second)
	return proxy
}

// A client shuts its proxy down by closing the input. The next may repeat the call while that one is still running.
func TestProxyShutDownMidPaymentKeepsTheResultForTheNext(t *testing.T) {
	t.Parallel()
	forEachStdioProxy(t, func(t *testing.T, u *rig.User, seller *rig.Interceptor, args ...string) {
		release := holdPaid(t, seller)
		first := closeInputMidPayment(t, u.Command(append([]string{"proxy"}, args...)...), seller)

		next := startAgent(t, u, "", nil, args...)
		time.AfterFunc(3*time.Second, release) // by when a separate purchase would have paid
		wantFields(t, next.call("exact"), map[string]string{agentCost + "amount": "0.00"})
		first.Wait().Want(0).Says("hello")
		seller.WantSignatures(t, 1)
	})
}

// The same late end of the input is no shutdown if the replies go to a file, where no client can drop them.
func TestScriptThatSavesItsRepliesBuysAnewEachTime(t *testing.T) {
	t.Parallel()
	forEachStdioProxy(t, func(t *testing.T, u *rig.User, seller *rig.Interceptor, args ...string) {
		replies, err := os.Create(filepath.Join(t.TempDir(), "replies.jsonl"))
		rig.Check(t, err)
		defer replies.Close()
		release := holdPaid(t, seller)
		cmd := u.Command(append([]string{"proxy"}, args...)...)
		cmd.Stdout = replies
		first := closeInputMidPayment(t, cmd, seller)
		release()
		first.Wait().Want(0)
		saved, err := os.ReadFile(replies.Name())
		rig.Check(t, err)
		if !bytes.Contains(saved, []byte("hello")) {
			t.Fatalf("the replies lack the result: %s", saved)
		}

		next := startAgent(t, u, "", nil, args...)
		wantFields(t, next.call("exact"), map[string]string{agentCost + "amount": "0.01"})
		seller.WantSignatures(t, 2)
	})
}

func TestOnlyASecondCtrlCAbandonsWhatIsPaidFor(t *testing.T) {
	t.Parallel()
	u, interceptor := shared.NewUser(t), rig.NewInterceptor(t, shared.MCP)
	release := holdPaid(t, interceptor)
	cmd := u.Command("batch", interceptor.URL, "exact", "--yes", "--jobs", "4")
	cmd.Stdin = strings.NewReader(numberedRows(12))
	batch := rig.Launch(t, cmd)
	call := u.Start("call", interceptor.URL, "exact", "text=patient", "--yes")
	abandoned := u.Start("call", interceptor.URL, "exact", "text=hasty", "--yes")
	awaitPaid(t, interceptor, 6)
	for _, p := range []*rig.Process{batch, call, abandoned} {
		p.Signal(os.Interrupt)
		p.Expect("Ctrl-C again")
	}
	rig.Eventually(t, "a second Ctrl-C to end it", func() bool {
		abandoned.Signal(os.Interrupt)
		return abandoned.Ended()
	})
	abandoned.Wait().Want(7)

	release()
	call.Wait().Want(0).Says("patient")
	batch.Wait().Want(130).Says("4 paid", "row 3")
	interceptor.WantSignatures(t, 6)
}

func TestResultsAreRecordedAcrossARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	u, interceptor, pg := shared.NewUser(t), rig.NewInterceptor(t, shared.MCP), rig.NewPostgres(t)
	u.Env["X402_LEDGER"] = pg.URL
	release := holdPaid(t, interceptor)
	batch := []string{"batch", interceptor.URL, "exact", "--yes", "--jobs", "8", "--id", "run"}
	cmd := u.Command(batch...)
	cmd.Stdin = strings.NewReader(numberedRows(8))
	run := rig.Launch(t, cmd)
	awaitPaid(t, interceptor, 8)
	pg.Stop()
	release()
	rig.Eventually(t, "the seller to settle", func() bool { return u.Spent() == 8*rig.Cent })
	rig.Check(t, pg.Start())

	run.Wait().Want(0).Says("8 paid")
	wantStates(t, u, map[string]int{"settled": 8})
	u.Pipe(numberedRows(8), batch...).Want(0).Says("8 replayed")
}
