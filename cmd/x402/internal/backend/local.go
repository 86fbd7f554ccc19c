package backend

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/discover"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/toolcall"
	"x402.example/x402/cmd/x402/internal/wallets"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
)

// Local is the Backend that has the key and the ledger. One is cheap to make for each caller.
// Its functions are called no sooner than needed.
type Local struct {
	Home   func() (config.Home, error)
	Config func() (*config.Config, error)
	Ledger func(context.Context) (*budget.Ledger, error)
	Payer  func(context.Context) (*pay.Payer, error)
	// Wallets is for the owner's status, and may be nil.
	Wallets func() (wallets.Manager, error)
	// Servers decides which servers the caller can name and reach.
	Servers Servers
	// Agent is whose allowance is charged.
	Agent string
	// Access, if set, is the agent's token. Its purchases, and all that it is shown of the ledger, are then its own.
	Access *budget.Access
	// Catalogue, if set, is searched in place of DefaultCatalogue.
	Catalogue string
	// Confine, if set, has the last word on each purchase, before the ledger or a server is asked about it.
	Confine func(*pay.Purchase) error

	schemas toolcall.SchemaCache
}

// Servers finds and connects to the servers that a caller names.
type Servers interface {
	// Find gives the server that a saved name, a URL or demo stands for. An empty reference means the default.
	Find(reference string) (config.Server, error)
	// ForURL gives the terms for a URL that is fetched.
	ForURL(*url.URL) (config.Server, error)
	// Connect gives a connection that sends these headers, and which may be shared. Call release after using it.
	Connect(server config.Server, header http.Header) (conn *mcpcall.Conn, release func(), err error)
	// Client gives what checks each request of a fetch that starts at a URL. It is nil if the caller may go anywhere.
	Client(start *url.URL) *httponce.Client
	// Names gives the names under which listings show servers.
	Names() servers.Names
}

// NewPurchase is a purchase from a server under some options. The caller adds the agent, the tool and its arguments.
func NewPurchase(server config.Server, options Options, caller Caller) (pay.Purchase, error) {
	p := pay.Purchase{
		Narrow:   options.Narrow.Conditions(),
		DryRun:   options.DryRun,
		ID:       options.ID,
		PayAgain: options.PayAgain,
		Reuse:    options.Reuse,
		Timeout:  options.Timeout,
		Run:      budget.Run{Key: options.RunKey, Total: options.RunTotal},
		Series:   options.Series,

		Retry:       pay.RetryBusy,
		MinInterval: options.MinInterval,

		Yes:       caller.Yes,
		Consent:   caller.Consent,
		CallerCtx: caller.Waiting,
		Announce:  caller.Announce,
		Stop:      caller.Stop,
		ManualAck: true, // a result has not arrived until it is written

		MaxValidity: time.Duration(server.MaxValidity),
		AllowHTTP:   server.AllowHTTP,
		Prepaid:     server.Prepaid,
		Command:     server.CommandLine(),
		Secrets:     server.Secrets(),
		Variant:     server.Variant(),
	}
	if options.RetryOutages {
		p.Retry = pay.RetryOutages
	}
	if !options.NoSignIn {
		p.SignIn = &pay.SignIn{Domain: server.SignInDomain, URI: server.SignInURI, Network: options.SignInChain}
	}
	var err error
	p.Server, p.URL, err = server.Locate()
	return p, err
}

func (l *Local) purchase(server config.Server, tool string, options Options, caller Caller) (pay.Purchase, error) {
	purchase, err := NewPurchase(server, options, caller)
	if err != nil {
		return purchase, err
	}
	purchase.Agent, purchase.Tool = l.Agent, tool
	purchase.Access = l.Access
	if l.Access != nil {
		err = checkKeys(purchase)
	}
	if err == nil && l.Confine != nil {
		err = l.Confine(&purchase)
	}
	return purchase, err
}

// Discover implements Backend.
func (l *Local) Discover(ctx context.Context, request DiscoverRequest) iter.Seq2[discover.Item, error] {
	return func(yield func(discover.Item, error) bool) {
		catalogue, err := l.catalogue(request)
		if err != nil {
			yield(discover.Item{}, err)
			return
		}
		var count uint
		for item, err := range catalogue.Find(ctx, request.Query) {
			count++
			more := yield(item, err)
			if !more || count == request.Limit {
				return
			}
		}
	}
}

func (l *Local) catalogue(request DiscoverRequest) (discover.Catalogue, error) {
	facilitator, client, err := l.catalogueClient(request)
	if err != nil {
		return discover.Catalogue{}, err
	}
	c, err := l.Config()
	if err != nil {
		return discover.Catalogue{}, err
	}
	return discover.Catalogue{Facilitator: facilitator, Client: client, Assets: c.Assets}, nil
}
