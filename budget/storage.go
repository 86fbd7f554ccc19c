package budget

import (
	"context"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/sqldb"
)

// Free calls cost an agent nothing, and paid ones may cost next to nothing, so money does not bound what it has the
// ledger keep. Its results, schemas and payments' records therefore have a bound of their own. The owner's have none.

// maxStorage is the bound for one agent. Tests lower it.
var maxStorage int64 = 1 << 30

// rowOverhead stands for the keys and the index entries that go with a result, a schema or a record, however short.
const rowOverhead = 4 << 10

// chargeStorage counts a body against the agent that holds it, if one does, and gives the size to store with it.
func (v View) chargeStorage(holder string, length int) (size int64) {
	if holder == "" {
		return 0
	}
	size = int64(length) + rowOverhead
	v.tx.Exec(`INSERT INTO storage VALUES ($1, $2)
		ON CONFLICT (holder) DO UPDATE SET bytes = storage.bytes + excluded.bytes`, holder, size)
	return size
}

// refundStorage takes some rows of a table out of their holders' storage. Call it before they are deleted or replaced:
// the totals must stay exact, since nothing sums the rows again.
func (v View) refundStorage(table, where string, args ...any) {
	v.tx.Exec(`UPDATE storage SET bytes = bytes - gone.size
		FROM (SELECT holder, sum(size) AS size FROM `+table+where+` GROUP BY holder) AS gone
		WHERE storage.holder = gone.holder`, args...)
}

// deleteStored deletes rows that have a holder and a size.
func (v View) deleteStored(table, where string, args ...any) {
	v.refundStorage(table, where, args...)
	v.tx.Exec(`DELETE FROM `+table+where, args...)
}

// chargeRecord counts a part of a payment's record against the agent that holds it, if one does.
func (v View) chargeRecord(holder, payment string, length int) {
	if holder == "" {
		return
	}
	size := v.chargeStorage(holder, length)
	v.tx.Exec(`INSERT INTO record_sizes VALUES ($1, $2, $3)
		ON CONFLICT (payment) DO UPDATE SET size = record_sizes.size + excluded.size`, payment, holder, size)
}

// chargeEvent leaves out a short answer to a payment's first sending, for which its record's overhead has room.
func (v View) chargeEvent(holder string, p Payment, event Event) {
	length := len(event.Detail) + len(event.Receipt)
	if p.sends > 1 || length > rowOverhead/4 {
		v.chargeRecord(holder, p.ID, length)
	}
}

// storageLookup has no table, so the payments that share a commit pass or fail together.
func storageLookup(holder string) sqldb.Lookup {
	return sqldb.Lookup{SQL: `SELECT bytes FROM storage WHERE holder = $1`, Args: []any{holder}}
}

// makeStorageRoom refuses if an agent's storage is full, even without the results that can be spared.
func (v View) makeStorageRoom(holder string) error {
	if holder == "" {
		return nil
	}
	var used int64
	v.tx.LookupRow(storageLookup(holder)).Scan(&used)
	if used < maxStorage {
		return nil
	}
	used = v.freeStorage(holder)
	if used < maxStorage {
		return nil
	}
	return fault.PolicyDenied.New("this agent's results and payments have reached the limit of %d MiB", maxStorage>>20).
		WithReason(reason.StorageFull)
}

// freeStorage makes what room it can if an agent's storage is full, and gives the bytes that are then in use.
func (v View) freeStorage(holder string) (used int64) {
	// The lookup's own answer may be from before another payment of this commit made room.
	v.tx.QueryRow(storageLookup(holder).SQL, holder).Scan(&used)
	if used < maxStorage {
		return used
	}
	// A tenth is freed at once, so that the next results need no new search.
	return used - v.dropDelivered(holder, used-maxStorage*9/10)
}

// freeStorageAfter frees again what a refusal for storage has rolled back, or each later call would do that work too.
func (l *Lease) freeStorageAfter(ctx context.Context, refusal error) {
	if fault.Of(refusal).Details.Reason != reason.StorageFull {
		return
	}
	_ = l.ledger.writeUnsynced(ctx, func(v View) error { // the next refusal tries again
		v.freeStorage(l.digest.Holder)
		return nil
	})
}

// dropDelivered frees about the wanted bytes of an agent's results that are next to expire.
// It keeps those that have a name, and those that have yet to reach their caller.
func (v View) dropDelivered(holder string, wanted int64) (freed int64) {
	const spare = `SELECT id, size FROM results WHERE holder <> '' AND holder = $1 AND keep_until < $2
		AND id NOT IN (SELECT payment FROM purchases WHERE keep_until > $3 AND keep_until < $2)
		AND id NOT IN (SELECT key FROM purchases WHERE keep_until > $3 AND keep_until < $2)
		ORDER BY keep_until`
	var ids []string
	for scan := range v.tx.Query(spare, holder, forever, millis(v.Now())) {
		if freed >= wanted {
			break
		}
		var id string
		var size int64
		scan(&id, &size)
		ids = append(ids, id)
		freed += size
	}
	for _, id := range ids {
		v.tx.Exec(`DELETE FROM results WHERE id = $1`, id)
	}
	if freed > 0 {
		v.tx.Exec(`UPDATE storage SET bytes = bytes - $1 WHERE holder = $2`, freed, holder)
	}
	return freed
}
