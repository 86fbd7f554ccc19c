package sqldb

// Queued is how many writes wait for the next commit.
func (db *DB) Queued() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return len(db.queue)
}
