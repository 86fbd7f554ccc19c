package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["catalogue"] = startCatalogue }

// catalogue VARIABLE FILE starts a facilitator that lists the file, with its variables filled in.
func startCatalogue(ts *testscript.TestScript, _ bool, args []string) {
	listing, mux := os.Expand(ts.ReadFile(args[1]), ts.Getenv), http.NewServeMux()
	mux.HandleFunc("GET /discovery/resources", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, listing) })
	server := httptest.NewServer(mux)
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL)
}
