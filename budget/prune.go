package budget

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"x402.example/x402/internal/sqldb"
	"x402.example/x402/protocol"
)

// Pruning reads a page of rows with no lock, and takes the lock only to drop what it found there. That is safe because
// a payment that has finished stays so, and a result that was stored in between is known by its time.

const (
	// A page has at most this many rows, and ends early once they have this much to drop.
	prunePageRows  = 500
	prunePageBytes = 16 << 20
)

// Pruned counts what Prune drops.
type Pruned struct {
	Arguments  int `json:"arguments"`
	Results    int `json:"results"`
	Signatures int `json:"signatures"`
	// Named is how many of the results belong to purchases that have a name.
	Named int   `json:"named"`
	Bytes int64 `json:"bytes"`
	// Kept is how many payments are old enough, but unresolved or still awaited, and so are left whole.
	Kept int `json:"kept"`
}

// Prune drops the arguments, results and dead signatures of the payments made before a time, and counts them.
// It keeps every payment, with all that the chain is asked about it. A purchase with a name remembers
// that it had a result, and is not bought again unasked. Other processes may pay meanwhile.
func (l *Ledger) Prune(ctx context.Context, before time.Time) (Pruned, error) {
	return l.walkPrunable(ctx, before, func(page *prunePage) error {
		if len(page.arguments)+len(page.signatures)+len(page.results) == 0 {
			return nil
		}
		// What a power cut brings back is merely pruned again.
		return l.db.WriteInTurn(ctx, page.drop)
	})
}

// Prunable counts what Prune would drop.
func (l *Ledger) Prunable(ctx context.Context, before time.Time) (Pruned, error) {
	return l.walkPrunable(ctx, before, func(*prunePage) error { return nil })
}

// Shrink gives the space that Prune has freed back to the disk, as far as it can without keeping other processes
// waiting. It reports whether it could. PostgreSQL keeps the space of a large table, for new rows.
func (l *Ledger) Shrink(ctx context.Context) (whole bool, err error) {
	return l.db.Shrink(ctx, "results", "signatures")
}

// pruneCursor is where the next page starts.
type pruneCursor struct {
	created int64
	id      string
	done    bool
}

// prunePage has the ids of the rows from which each thing is to be dropped.
type prunePage struct {
	arguments, signatures, results []string
	readAt                         int64
	named, kept                    int
	bytes                          int64
}

func (l *Ledger) walkPrunable(ctx context.Context, before time.Time, visit func(*prunePage) error) (Pruned, error) {
	var total Pruned
	for _, readPage := range []func(View, int64, *pruneCursor) *prunePage{View.oldPayments, View.oldUnpaidResults} {
		for cursor := (pruneCursor{}); !cursor.done; {
			page, err := read(ctx, l, func(v View) *prunePage { return readPage(v, millis(before), &cursor) })
			if err != nil {
				return total, err
			}
			if err := visit(page); err != nil {
				return total, err
			}
			total.add(page)
		}
	}
	return total, nil
}

func (p *Pruned) add(page *prunePage) {
	p.Arguments += len(page.arguments)
	p.Signatures += len(page.signatures)
	p.Results += len(page.results)
	p.Named += page.named
	p.Kept += page.kept
	p.Bytes += page.bytes
}

// Conditions on a payment p. $1 is the time now, $2 is forever, and $3 the demo's network.
const (
	// isLive says that its signature may still be cashed.
	isLive = `(p.state <> 'released' AND (p.expires > $1 OR p.id IN (SELECT payment FROM blockhashes)))`
	// isUnfinished says that its money or its result has yet to arrive. No chain ever resolves the demo's payments.
	isUnfinished = `(NOT p.confirmed AND p.state <> 'released' AND (p.state = 'held' OR p.metered) AND p.network <> $3
		OR NOT p.delivered AND ` + isLive + `
		OR p.id IN (SELECT payment FROM purchases WHERE keep_until > $1 AND keep_until < $2))`
	// isLatestCredit is true of every payment that View.Credit could find. Any server may be taken for a prepaid one.
	isLatestCredit = `(p.delivered AND NOT p.metered AND NOT EXISTS (SELECT 1 FROM payments AS later
		WHERE later.server = p.server AND later.tool = p.tool AND later.created > p.created AND later.agent = p.agent
		AND later.with_token = p.with_token AND later.delivered AND NOT later.metered AND later.state <> 'released'))`
	// mayBeResent includes an expired payment that brought nothing: a seller that cashed it may have kept the result.
	mayBeResent = `(p.state <> 'released' AND (NOT p.delivered OR ` + isLive + ` OR ` + isLatestCredit + `))`
)

// oldPayments reads the next page of payments, and moves the cursor past it.
func (v View) oldPayments(before int64, cursor *pruneCursor) *prunePage {
	const query = `SELECT p.created, p.id, ` + isUnfinished + `, p.purchase <> '' AND p.delivered,
		coalesce(length(s.arguments), 0),
		CASE WHEN s.wire IS NULL THEN 0 WHEN ` + mayBeResent + ` THEN 0 ELSE length(s.wire) END,
		coalesce((SELECT length(body) FROM results WHERE id = p.id), 0)
		FROM (SELECT * FROM payments WHERE (created, id) > ($4, $5) AND created < $6 ORDER BY created, id LIMIT $7) AS p
		LEFT JOIN signatures AS s ON s.payment = p.id ORDER BY p.created, p.id`
	deposits, lastCalls := v.neededByChannels()
	page := &prunePage{readAt: millis(v.Now())}
	args := []any{page.readAt, forever, protocol.Demo, cursor.created, cursor.id, before, prunePageRows}
	cursor.done = true
	for scan := range v.tx.Query(query, args...) {
		var unfinished, named bool
		var argumentBytes, signatureBytes, resultBytes int64
		scan(&cursor.created, &cursor.id, &unfinished, &named, &argumentBytes, &signatureBytes, &resultBytes)
		cursor.done = false
		if unfinished {
			page.kept++
			continue
		}
		if !lastCalls[cursor.id] {
			page.include(&page.arguments, cursor.id, argumentBytes)
		}
		if !deposits[cursor.id] {
			page.include(&page.signatures, cursor.id, signatureBytes)
		}
		page.includeResult(cursor.id, resultBytes, named)
		if page.bytes >= prunePageBytes {
			break
		}
	}
	return page
}

// neededByChannels gives the ids of the payments that channels depend on, whatever has become of them. A deposit
// that is live may go with a later voucher, and a refund may need the arguments of its channel's last call.
func (v View) neededByChannels() (deposits, lastCalls map[string]bool) {
	deposits, lastCalls = map[string]bool{}, map[string]bool{}
	for _, c := range v.channels(`state <> 'retired'`) {
		for _, deposit := range c.Deposits {
			deposits[deposit.Payment] = deposit.Expires.After(v.Now())
		}
		lastCalls[c.LastPayment] = c.MaxBalance().Cmp(c.Charged) > 0
	}
	return deposits, lastCalls
}

// oldUnpaidResults is oldPayments for the results that took no payment of their own: free, prepaid and reused ones.
// Format 1 did not record their time, so those stay.
func (v View) oldUnpaidResults(before int64, cursor *pruneCursor) *prunePage {
	const query = `SELECT r.id, r.keep_until = $2, CASE
		WHEN EXISTS (SELECT 1 FROM payments WHERE id = r.id) OR r.bought = 0 OR r.bought >= $3 THEN 0
		WHEN EXISTS (SELECT 1 FROM purchases WHERE key = r.id AND keep_until > $1 AND keep_until < $2) THEN 0
		ELSE coalesce(length(r.body), 0) END
		FROM results AS r WHERE r.id > $4 ORDER BY r.id LIMIT $5`
	page := &prunePage{readAt: millis(v.Now())}
	args := []any{page.readAt, forever, before, cursor.id, prunePageRows}
	cursor.done = true
	for scan := range v.tx.Query(query, args...) {
		var named bool
		var size int64
		scan(&cursor.id, &named, &size)
		cursor.done = false
		page.includeResult(cursor.id, size, named)
		if page.bytes >= prunePageBytes {
			break
		}
	}
	return page
}

func (p *prunePage) include(ids *[]string, id string, size int64) {
	if size > 0 {
		*ids = append(*ids, id)
		p.bytes += size
	}
}

func (p *prunePage) includeResult(id string, size int64, named bool) {
	p.include(&p.results, id, size)
	if named && size > 0 {
		p.named++
	}
}

// drop leaves the row of a named result with no body, which is how wasPruned knows of it.
func (p *prunePage) drop(tx *sqldb.Tx) error {
	v := View{tx}
	c := among(`payment`, p.arguments)
	tx.Exec(`UPDATE signatures SET arguments = NULL`+c.where, c.args...)
	v.deleteStored(`record_sizes`, c.where, c.args...)
	c = among(`payment`, p.signatures)
	tx.Exec(`UPDATE signatures SET wire = NULL`+c.where, c.args...)
	tx.Repack(`signatures`, c.where, c.args...)
	if len(p.results) == 0 { // most expire by themselves, and binding a page of ids is not free
		return nil
	}

	c = among(`id`, p.results)
	c.add(`bought <= ?`, p.readAt)
	v.refundStorage(`results`, c.where, c.args...)
	tx.Exec(`DELETE FROM results`+c.where+` AND keep_until + 0 < `+foreverSQL, c.args...)
	tx.Exec(`UPDATE results SET body = NULL, reuse_key = '', size = 0`+c.where, c.args...)
	tx.Repack(`results`, c.where, c.args...)
	return nil
}

var foreverSQL = strconv.FormatInt(forever, 10)

// among selects rows by id. It pads the list with NULL, so that one prepared statement does for every page.
func among(column string, ids []string) *conditions {
	args := make([]any, prunePageRows)
	for i, id := range ids {
		args[i] = id
	}
	c := &conditions{}
	c.add(column+` IN (?`+strings.Repeat(`, ?`, prunePageRows-1)+`)`, args...)
	return c
}

func (v View) wasPruned(result string) bool {
	return v.tx.QueryRow(`SELECT 1 FROM results WHERE id = $1 AND body IS NULL`, result).Scan(new(int))
}

// EachResult calls visit with every saved result that starts with prefix. No transaction stays open for long.
func (l *Ledger) EachResult(ctx context.Context, prefix string, visit func(json.RawMessage)) error {
	const query = `SELECT id, CASE WHEN substr(body, 1, $1) = $2 THEN body END
		FROM results WHERE id > $3 ORDER BY id LIMIT $4`
	for cursor := (pruneCursor{}); !cursor.done; {
		err := l.View(ctx, func(v View) error {
			cursor.done = true
			for scan := range v.tx.Query(query, len(prefix), []byte(prefix), cursor.id, prunePageRows) {
				var body []byte
				scan(&cursor.id, &body)
				cursor.done = false
				if body != nil {
					visit(body)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
