package budget

import "testing"

// LimitStorage lowers each agent's bound for one test.
func LimitStorage(t *testing.T, bytes int64) {
	was := maxStorage
	maxStorage = bytes
	t.Cleanup(func() { maxStorage = was })
}

// CountPurchases counts the rows of purchases.
func (v View) CountPurchases() (count int) {
	v.tx.QueryRow(`SELECT count(*) FROM purchases`).Scan(&count)
	return count
}

// Queued is how many writes wait for a transaction.
func (l *Ledger) Queued() int { return l.db.Queued() }

// Storage gives an agent's running total, and the sum of the rows that it stands for.
func (v View) Storage(holder string) (total, sum int64) {
	v.tx.QueryRow(`SELECT bytes FROM storage WHERE holder = $1`, holder).Scan(&total)
	for _, table := range []string{"results", "record_sizes", "schemas"} {
		var size int64
		v.tx.QueryRow(`SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM `+table+` WHERE holder = $1`, holder).Scan(&size)
		sum += size
	}
	return total, sum
}
