// Package resultstore keeps in files what the ledger has no room for: long bodies, and notes on unfinished jobs.
// It is bounded in size and in age, and many processes may use one folder at once.
package resultstore

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"x402.example/x402/internal/text"
)

const (
	// maxAge is how long a file stays.
	maxAge = 30 * 24 * time.Hour
	// maxDraftAge is how long a draft may go unwritten before it is taken for the remains of a crash.
	maxDraftAge = 24 * time.Hour

	// pruneInterval is how often a process that keeps running looks for old files.
	pruneInterval = time.Hour

	draftSuffix = ".part"
)

// maxBytes bounds all of the owner's bodies together, and so each one. Tests lower it.
var maxBytes int64 = 4 << 30

// An agent's folder is named for it, between these.
const agentPrefix, agentSuffix = "agent-", ".results"

// drafted has an *atomic.Int64 for each folder, with the size of all the drafts that this process is writing there.
var drafted sync.Map

// pruned has, for each folder, the time.Time at which PruneIfDue last pruned it.
var pruned sync.Map

// ownName matches the files that this package makes. Nothing else in the folder is ever removed.
var ownName = text.Pattern(`^([0-9a-f]{64}\.(body|note)|\.x402-\d+\.part)$`)

// Dir is the store's folder, which is made when it is first written to. The empty Dir keeps nothing.
type Dir string

// ForAgent gives the store of an agent with a token. It has a bound of its own, so it pushes out nobody else's bodies.
func (d Dir) ForAgent(name string) Dir {
	return Dir(filepath.Join(string(d), agentPrefix+filepath.Base(name)+agentSuffix))
}

// WithAgents lists this store, and those of its agents.
func (d Dir) WithAgents() []Dir {
	all := []Dir{d}
	entries, _ := os.ReadDir(string(d)) // a folder that is not there has none
	for _, entry := range entries {
		inner := Dir(filepath.Join(string(d), entry.Name()))
		if entry.IsDir() && inner.isAgents() {
			all = append(all, inner)
		}
	}
	return all
}

func (d Dir) isAgents() bool {
	name := filepath.Base(string(d))
	return strings.HasPrefix(name, agentPrefix) && strings.HasSuffix(name, agentSuffix)
}

func (d Dir) limit() int64 {
	if d.isAgents() {
		return maxBytes / 4
	}
	return maxBytes
}

// BodyPath names the file that has the body with this SHA-256 digest, if it is kept.
func (d Dir) BodyPath(digest string) string {
	// The digest may come from a shared ledger, and must not lead out of the folder.
	return filepath.Join(string(d), filepath.Base(digest)+".body")
}

func (d Dir) notePath(key string) string {
	digest := sha256.Sum256([]byte(key))
	return filepath.Join(string(d), hex.EncodeToString(digest[:])+".note")
}

// Draft is a file that is being written. It ends with Commit or Discard.
type Draft struct {
	dir  Dir
	file *os.File
	size int64
	// total is the size of the drafts that share a bound with this one, and its own.
	total *atomic.Int64
}

// NewDraft starts a file that only its owner can read.
func (d Dir) NewDraft() (*Draft, error) {
	if d == "" {
		return nil, errors.New("there is no folder for results")
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	d.PruneIfDue()
	file, err := os.CreateTemp(string(d), ".x402-*"+draftSuffix) // a backup leaves hidden files out
	if err != nil {
		return nil, err
	}
	draft := &Draft{dir: d, file: file, total: new(atomic.Int64)}
	if d.isAgents() {
		shared, _ := drafted.LoadOrStore(d, draft.total)
		draft.total = shared.(*atomic.Int64)
	}
	return draft, nil
}

// Write fails once the draft is longer than the whole store may be. An agent's drafts count together.
func (d *Draft) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	total := d.total.Add(int64(len(p)))
	if total > d.dir.limit() {
		return 0, fmt.Errorf("it does not fit in %d MiB, the most that is kept", d.dir.limit()>>20)
	}
	return d.file.Write(p)
}

// Commit keeps the draft as the body with this SHA-256 digest. Older bodies make room for it.
func (d *Draft) Commit(digest string) error {
	defer d.dir.Prune()
	return d.saveAs(d.dir.BodyPath(digest))
}

func (d *Draft) saveAs(path string) error {
	defer d.Discard()
	if err := errors.Join(d.file.Sync(), d.file.Close()); err != nil {
		return err
	}
	if err := os.Rename(d.file.Name(), path); err != nil {
		return err
	}
	// The new name should outlast a power cut, on the systems that can sync a folder.
	if folder, err := os.Open(string(d.dir)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

// Discard removes the draft. After Commit it does nothing.
func (d *Draft) Discard() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
	d.total.Add(-d.size)
	d.size = 0
}

// WriteNote saves a value as JSON. Only a digest of the key is stored, so the key may hold secrets.
func (d Dir) WriteNote(key string, note any) error {
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	draft, err := d.NewDraft()
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	return draft.saveAs(d.notePath(key))
}

// ReadNote fills in note, and reports whether there was one.
func (d Dir) ReadNote(key string, note any) bool {
	if d == "" {
		return false
	}
	data, err := os.ReadFile(d.notePath(key))
	return err == nil && json.Unmarshal(data, note) == nil
}

// RemoveNote removes a note, if there is one.
func (d Dir) RemoveNote(key string) {
	if d != "" {
		_ = os.Remove(d.notePath(key))
	}
}

// PruneIfDue is Prune, unless this process has lately done that here. It is cheap enough for every request.
func (d Dir) PruneIfDue() {
	last, known := pruned.Load(d)
	if known && time.Since(last.(time.Time)) < pruneInterval {
		return
	}
	pruned.Store(d, time.Now())
	d.Prune()
}

// Prune removes what is too old, and the oldest bodies that are over the size limit.
// What cannot be removed now waits for the next time.
func (d Dir) Prune() {
	var total int64
	for _, file := range d.newestFirst() {
		age := time.Since(file.ModTime())
		remove := age > maxAge
		switch {
		case strings.HasSuffix(file.Name(), draftSuffix):
			remove = age > maxDraftAge
		case strings.HasSuffix(file.Name(), ".body"):
			total += file.Size()
			remove = remove || total > d.limit()
		}
		if remove {
			_ = os.Remove(filepath.Join(string(d), file.Name()))
		}
	}
}

// BodiesBefore gives the file of each body that was last stored before a time, by its digest.
func (d Dir) BodiesBefore(before time.Time) map[string]fs.FileInfo {
	bodies := map[string]fs.FileInfo{}
	for _, file := range d.newestFirst() {
		digest, isBody := strings.CutSuffix(file.Name(), ".body")
		if isBody && file.ModTime().Before(before) {
			bodies[digest] = file
		}
	}
	return bodies
}

func (d Dir) newestFirst() []fs.FileInfo {
	entries, _ := os.ReadDir(string(d)) // a folder that is not there has nothing to prune
	var files []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && ownName().MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}
