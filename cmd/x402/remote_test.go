package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"x402.example/x402/protocol"
)

func init() {
	scriptCommands["same"] = sameRemotely
	scriptCommands["slowsite"] = startSlowSite
	scriptCommands["lossylink"] = startLossyLink
	scriptCommands["halfopenlink"] = startHalfOpenLink
	scriptCommands["loggedlink"] = startLoggedLink
	scriptCommands["codeblock"] = writeCodeBlock
	scriptCommands["redirector"] = startRedirector
}

// varying is what differs between two runs of a command: ids of payments, transactions, times and temporary files.
var varying = regexp.MustCompile(`\b[a-z2-7]{12}\b|0x[0-9a-f]{64}|\d{4}-\d\d-\d\d[T ][\d:.]+Z?|` +
	`\w{3}, \d\d \w{3} \d{4} [\d:]+|x402-fetch-\d+`)

// same N PROGRAM ARG... runs a program twice: with the wallet in the folder "twin", as the agent ann, and then as
// the script's variables say. Both runs must exit with status N, and print the same.
func sameRemotely(ts *testscript.TestScript, _ bool, args []string) {
	run := func(command ...string) string {
		status(ts, false, slices.Concat(args[:1], command, args[1:]))
		printed := ts.ReadFile("stdout") + "\n[stderr]\n" + ts.ReadFile("stderr")
		printed = strings.ReplaceAll(printed, `,"withToken":true`, "")
		return varying.ReplaceAllString(printed, "_")
	}
	local := run("env", "-u", "X402_REMOTE", "X402_HOME="+ts.MkAbs("twin"), "X402_AGENT=ann")
	remote := run()
	if local != remote {
		ts.Fatalf("locally:\n%.3000s\nremotely:\n%.3000s", local, remote)
	}
}

// slowsite VARIABLE starts a site that, sent a payment, writes the file "paying" and answers once "release" exists.
func startSlowSite(ts *testscript.TestScript, _ bool, args []string) {
	paying, release := ts.MkAbs("paying"), ts.MkAbs("release")
	s := &site{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		s.ServeHTTP(answer, r)
		if r.Header.Get(protocol.HeaderPayment) != "" {
			_ = os.WriteFile(paying, []byte("yes"), 0o600)
			for !exists(release) && r.Context().Err() == nil {
				time.Sleep(5 * time.Millisecond)
			}
		}
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	s.url = &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	server.Start()
	ts.Defer(server.Close)
	ts.Defer(server.CloseClientConnections)
	ts.Setenv(args[0], server.URL)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lossylink VARIABLE starts a TCP relay to $WALLET. While the file "lose" exists, it loses one answer and removes the
// file: the client's connection closes, and the wallet's stays open. If the file says "all", it stays.
func startLossyLink(ts *testscript.TestScript, _ bool, args []string) {
	lose := ts.MkAbs("lose")
	startLink(ts, args[0], func(client, wallet net.Conn) { relayLossily(client, wallet, lose) })
}

// halfopenlink VARIABLE starts a TCP relay to $WALLET, which never tells the wallet that a client has gone.
func startHalfOpenLink(ts *testscript.TestScript, _ bool, args []string) {
	startLink(ts, args[0], func(client, wallet net.Conn) {
		go func() { _, _ = io.Copy(wallet, client) }()
		_, _ = io.Copy(client, wallet)
		_, _ = io.Copy(io.Discard, wallet)
	})
}

// loggedlink VARIABLE starts a TCP relay to $WALLET, which appends what clients send to the file "sent".
func startLoggedLink(ts *testscript.TestScript, _ bool, args []string) {
	sent, err := os.OpenFile(ts.MkAbs("sent"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	ts.Check(err)
	ts.Defer(func() { _ = sent.Close() })
	startLink(ts, args[0], func(client, wallet net.Conn) {
		go func() { _, _ = io.Copy(client, wallet) }()
		_, _ = io.Copy(wallet, io.TeeReader(client, sent))
	})
}

// startLink gives relay each client's connection, with one to $WALLET, and closes both afterwards.
func startLink(ts *testscript.TestScript, variable string, relay func(client, wallet net.Conn)) {
	address := strings.TrimPrefix(ts.Getenv("WALLET"), "http://")
	serve := func(client net.Conn) {
		defer client.Close()
		wallet, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer wallet.Close()
		relay(client, wallet)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv(variable, "http://"+listener.Addr().String())
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(client)
		}
	}()
}

func relayLossily(client, wallet net.Conn, lose string) {
	which, err := os.ReadFile(lose)
	if err != nil {
		go func() { _, _ = io.Copy(client, wallet) }()
		_, _ = io.Copy(wallet, client)
		return
	}
	if !bytes.Contains(which, []byte("all")) {
		_ = os.Remove(lose)
	}
	go func() { _, _ = io.Copy(wallet, client) }()
	_, _ = wallet.Read(make([]byte, 1))
	_ = client.Close()
	_, _ = io.Copy(io.Discard, wallet)
}

// codeblock PAGE LANGUAGE FILE writes the first block in that language on a page of the manual to a file.
func writeCodeBlock(ts *testscript.TestScript, _ bool, args []string) {
	page, err := os.ReadFile("../../docs/" + args[0])
	ts.Check(err)
	block := regexp.MustCompile(fmt.Sprintf("(?s)```%s\n(.*?)```", args[1])).FindSubmatch(page)
	if block == nil {
		ts.Fatalf("%s has no %s", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[2]), block[1], 0o600))
}

// redirector VARIABLE URL starts a server that sends every request on to the URL.
func startRedirector(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.RedirectHandler(args[1], http.StatusTemporaryRedirect))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL)
}
