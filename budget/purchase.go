package budget

import (
	"encoding/hex"
	"encoding/json"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/sqldb"
)

const (
	// rerunWindow is how long a request with no name is taken for a rerun of one that brought no result.
	rerunWindow = time.Hour
	// namedPrefix keeps names apart from the ids of payments and of unnamed purchases.
	namedPrefix = "id:"
	// agentPrefix starts the key of a name that was given with a token.
	agentPrefix = "agent:"
	// format1Prefix marks the digests that were stored in format 1.
	format1Prefix = "1:"
)

// Digest identifies a request: its server, tool and arguments.
type Digest struct {
	// Format1 is the digest under which a format 1 ledger filed the same request.
	Current, Format1 [32]byte
	// Holder is the agent, if the request is made with a token. A name for it is then that agent's own.
	Holder string
}

// namedKey is the key of a purchase that has a name. No agent's name has a colon.
func namedKey(holder, name string) string {
	if holder == "" {
		return namedPrefix + name
	}
	return agentPrefix + holder + ":" + name
}

func (d Digest) stored() string        { return hex.EncodeToString(d.Current[:]) }
func (d Digest) storedFormat1() string { return format1Prefix + hex.EncodeToString(d.Format1[:]) }

func (d Digest) matches(stored string) bool {
	return stored == d.stored() || stored == d.storedFormat1()
}

// Saved is what a purchase has come to so far.
type Saved struct {
	// Payment is its latest, or nil if it has none yet.
	Payment *Payment
	// Result is its good result, or nil. A purchase with no name has one only until that has reached a caller.
	Result json.RawMessage
	// Pruned says that a purchase with a name had a good result, which its owner has dropped.
	Pruned bool
}

func (s Saved) paymentID() string {
	if s.Payment == nil {
		return ""
	}
	return s.Payment.ID
}

// purchaseRow is a purchase that has a name, or whose result has yet to reach a caller.
type purchaseRow struct {
	key, digest, payment string
	keepUntil            int64
	// process holds the lease with this token, until leasedUntil.
	process, token, leasedUntil int64
	callerGone                  bool
}

const purchaseColumns = `key, request, payment, keep_until, owner, lease_token, leased_until, caller_gone`

func purchasesLookup(where string, args ...any) sqldb.Lookup {
	query := `SELECT ` + purchaseColumns + ` FROM purchases WHERE ` + where
	return sqldb.Lookup{Table: "purchases", SQL: query, Args: args}
}

func purchaseLookup(key string) sqldb.Lookup {
	lookup := purchasesLookup(`key = $1`, key)
	lookup.Key = key
	return lookup
}

func (v View) purchases(lookup sqldb.Lookup) (rows []purchaseRow) {
	for scan := range v.tx.Lookup(lookup) {
		var p purchaseRow
		scan(&p.key, &p.digest, &p.payment, &p.keepUntil, &p.process, &p.token, &p.leasedUntil, &p.callerGone)
		rows = append(rows, p)
	}
	return rows
}

// purchasesOf finds the purchase whose latest payment is p, without a search through all those that have a name.
func (v View) purchasesOf(p Payment) []purchaseRow {
	if p.Purchase != "" {
		var holder string
		if p.WithToken {
			holder = p.Agent
		}
		return v.purchases(purchasesLookup(`key = $1 AND payment = $2`, namedKey(holder, p.Purchase), p.ID))
	}
	const unnamed = `keep_until > $1 AND keep_until < $2 AND payment = $3`
	return v.purchases(purchasesLookup(unnamed, millis(p.Time), forever, p.ID))
}

// isLeased reports whether a running process is working on the purchase.
func (v View) isLeased(p purchaseRow) bool {
	return p.leasedUntil > millis(v.Now()) && v.tx.Alive(p.process)
}

// Saved looks up a purchase that has a name. The same name with another request is fault.IDConflict.
func (v View) Saved(name string, digest Digest) (Saved, error) {
	_, saved, err := v.namedPurchase(name, digest)
	return saved, err
}

func (v View) namedPurchase(name string, digest Digest) (purchaseRow, Saved, error) {
	rows := v.purchases(purchaseLookup(namedKey(digest.Holder, name)))
	if len(rows) == 0 {
		return purchaseRow{}, Saved{}, nil
	}
	row := rows[0]

	var saved Saved
	resultID := row.key // a result that took no payment
	if payment, found := v.Payment(row.payment); found {
		saved.Payment = &payment
		if payment.Delivered {
			resultID = payment.ID
		}
	}
	saved.Result = v.result(resultID)
	awaitsResult := saved.Payment != nil && !saved.Payment.Delivered && saved.Payment.State != Released
	saved.Pruned = saved.Result == nil && !awaitsResult && v.wasPruned(resultID)

	used := saved.Payment != nil || saved.Result != nil || saved.Pruned
	if used && !digest.matches(row.digest) {
		return row, Saved{}, fault.IDConflict.
			New("id %q already names another request: its server, tool or arguments differ", name).
			WithHint("Give each purchase an id of its own.")
	}
	return row, saved, nil
}

func (v View) result(id string) (body []byte) {
	v.tx.QueryRow(`SELECT body FROM results WHERE id = $1`, id).Scan(&body)
	return body
}

// oldestLookup has no table: it only says whether there is anything to drop, and once is enough for a transaction.
// min, and ORDER BY below, keep PostgreSQL on the indexes. Asked for any row, it expects one soon, and reads the table.
var oldestLookup = sqldb.Lookup{
	SQL: `SELECT coalesce((SELECT min(keep_until) FROM results), $1),
		coalesce((SELECT min(keep_until) FROM purchases), $1)`,
	Args: []any{forever},
}

// dropExpired drops a few results and purchases whose time is up: more than one payment adds, and too few to slow it.
func (v View) dropExpired() {
	now := millis(v.Now())
	var oldestResult, oldestPurchase int64
	v.tx.LookupRow(oldestLookup).Scan(&oldestResult, &oldestPurchase)
	if oldestResult < now {
		// Two statements must select the same rows, so the order has no ties.
		v.deleteStored(`results`, ` WHERE id IN
			(SELECT id FROM results WHERE keep_until < $1 ORDER BY keep_until, id LIMIT 16)`, now)
	}
	if oldestPurchase < now {
		v.tx.Exec(`DELETE FROM purchases WHERE key IN
			(SELECT key FROM purchases WHERE keep_until < $1 AND leased_until < $1 ORDER BY keep_until LIMIT 16)`, now)
	}
}
