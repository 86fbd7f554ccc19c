package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver

	"x402.example/x402/fault"
)

const restore = "If the file is damaged, restore it from a backup, or move it and its -wal file away to start afresh."

type sqlite struct {
	path string
	// creating is set for the file that will become the database. Any other that lacks our tables is damaged.
	creating bool
}

func openSQLite(ctx context.Context, path string, schema Schema) (*DB, error) {
	label := "the " + schema.Name + " " + path
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = createSQLite(ctx, label, path, schema)
	case err == nil && info.Size() == 0:
		err = fault.Ledger.New("%s is damaged: the file is empty", label).WithHint(restore)
	}
	if _, coded := errors.AsType[*fault.Error](err); coded {
		return nil, err
	} else if err != nil {
		return nil, fault.Ledger.New("%s: %w", label, err)
	}
	return sqlite{path: path}.start(ctx, label, schema)
}

// createSQLite builds the database under another name, so that no crash leaves half of one at path.
func createSQLite(ctx context.Context, label, path string, schema Schema) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if _, err := os.Lstat(path); err == nil {
		return nil // another process was first
	}
	if info, err := os.Stat(path + "-wal"); err == nil && info.Size() > 0 {
		return fault.Ledger.New("%s is missing, but its log %s-wal is still there", label, path).WithHint(restore)
	}
	draft := path + ".new"
	for _, leftover := range []string{"-wal", "-shm", "-journal"} {
		_ = os.Remove(draft + leftover)
	}
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	db, err := sqlite{path: draft, creating: true}.start(ctx, label, schema)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	// SQLite syncs the folder when it first writes its log there, which makes the new name durable too.
	return os.Rename(draft, path)
}

func (s sqlite) start(ctx context.Context, label string, schema Schema) (*DB, error) {
	absolute, err := filepath.Abs(s.path)
	if err != nil {
		return nil, err
	}
	// fullfsync is what makes a commit durable on macOS, and temp_store keeps savepoints, with their signatures, out of temporary files.
	pragmas := []string{"busy_timeout(30000)", "synchronous(full)", "fullfsync(on)", "journal_size_limit(8388608)", "temp_store(memory)"}
	if s.creating {
		pragmas = append(pragmas, "journal_mode(wal)")
	}
	source := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"),
		RawQuery: url.Values{"mode": {"rw"}, "_pragma": pragmas}.Encode(),
	}
	pool, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	return start(ctx, label, pool, s, schema)
}

func (sqlite) begin(tx *Tx, write bool) {
	if write {
		tx.Exec(`BEGIN IMMEDIATE`)
	} else {
		tx.Exec(`BEGIN`)
	}
}

func (sqlite) now(*Tx) time.Time { return time.Now() }

// context never ends: the busy time-out bounds a wait, and the driver spends a goroutine on each statement that can be cancelled.
func (sqlite) context() (context.Context, context.CancelFunc) { return context.Background(), func() {} }

func (s sqlite) format(tx *Tx, schema string) (version int) {
	if !s.creating && !tx.Get(`SELECT version FROM formats WHERE name = $1`, schema)(&version) {
		tx.Fail(errors.New("the file is not a " + schema))
	}
	return version
}

// A process is alive while it holds the lock on a file of its own: the system frees that however it dies.
func (s sqlite) presence(id int64) *flock.Flock {
	return flock.New(filepath.Join(s.path+"-running", strconv.FormatInt(id, 36)))
}

func (s sqlite) announce(id int64) (func() error, error) {
	lock := s.presence(id)
	if err := os.MkdirAll(filepath.Dir(lock.Path()), 0o700); err != nil {
		return nil, err
	}
	return func() error { return discard(lock) }, lock.Lock()
}

func (s sqlite) alive(tx *Tx, id int64) bool {
	lock := s.presence(id)
	free, err := lock.TryRLock()
	if tx.Fail(err); free {
		tx.Fail(discard(lock))
	}
	return !free
}

func discard(lock *flock.Flock) error {
	err := lock.Close()
	_ = os.Remove(lock.Path()) // an empty file left behind does no harm
	return err
}

func (sqlite) check(tx *Tx) {
	var verdict string
	if tx.Get(`PRAGMA integrity_check(1)`)(&verdict); verdict != "ok" {
		tx.Fail(errors.New("the file is damaged: " + verdict))
	}
}

func (sqlite) hint() string { return restore }
