package resultstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limitTo(t *testing.T, limit int64) {
	was := maxBytes
	maxBytes = limit
	t.Cleanup(func() { maxBytes = was })
}

func backdate(t *testing.T, path string, age time.Duration) {
	t.Helper()
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

// keep commits a body of four bytes, whose digest is one digit over and over, and gives its path.
func keep(t *testing.T, dir Dir, digit string, age time.Duration) string {
	t.Helper()
	draft, err := dir.NewDraft()
	must(t, err)
	_, err = draft.Write([]byte("body"))
	must(t, err)
	digest := strings.Repeat(digit, 64)
	must(t, draft.Commit(digest))
	backdate(t, dir.BodyPath(digest), age)
	return dir.BodyPath(digest)
}

func wantFiles(t *testing.T, want map[string]bool) {
	t.Helper()
	for path, wanted := range want {
		if _, err := os.Stat(path); (err == nil) != wanted {
			t.Errorf("%s: wanted %v, got %v", filepath.Base(path), wanted, err)
		}
	}
}

func TestTheOldestBodiesMakeRoom(t *testing.T) {
	limitTo(t, 10)
	dir := Dir(t.TempDir())
	older := keep(t, dir, "a", time.Minute)
	oldest := keep(t, dir, "b", time.Hour)
	newest := keep(t, dir, "c", 0)
	wantFiles(t, map[string]bool{oldest: false, older: true, newest: true})
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	limitTo(t, 3)
	draft, err := Dir(t.TempDir()).NewDraft()
	must(t, err)
	defer draft.Discard()
	if _, err := draft.Write([]byte("body")); err == nil {
		t.Error("it was written")
	}
}

func TestPruneRemovesOnlyItsOwnOldFiles(t *testing.T) {
	dir := Dir(t.TempDir())
	recent := keep(t, dir, "a", maxAge-time.Hour)
	must(t, dir.WriteNote("key", 1))
	live, err := dir.NewDraft()
	must(t, err)
	defer live.Discard()
	crashed, err := dir.NewDraft()
	must(t, err)
	must(t, crashed.file.Close())
	old := keep(t, dir, "b", maxAge+time.Hour)
	foreign := filepath.Join(string(dir), "thesis.part")
	must(t, os.WriteFile(foreign, nil, 0o600))
	for _, path := range []string{foreign, crashed.file.Name(), dir.notePath("key")} {
		backdate(t, path, maxAge+time.Hour)
	}

	dir.Prune()
	wantFiles(t, map[string]bool{recent: true, live.file.Name(): true, foreign: true})
	wantFiles(t, map[string]bool{old: false, crashed.file.Name(): false, dir.notePath("key"): false})
}

func TestAnAgentPushesOutOnlyItsOwnBodies(t *testing.T) {
	limitTo(t, 20)
	dir := Dir(t.TempDir())
	owners := keep(t, dir, "a", time.Hour)
	bobs := keep(t, dir.ForAgent("bob"), "b", time.Hour)
	older := keep(t, dir.ForAgent("ann"), "c", time.Minute)
	newest := keep(t, dir.ForAgent("ann"), "d", 0)
	wantFiles(t, map[string]bool{owners: true, bobs: true, older: false, newest: true})
}

func TestAnAgentsDraftsAreBoundedTogether(t *testing.T) {
	limitTo(t, 20)
	dir := Dir(t.TempDir()).ForAgent("ann")
	first, err := dir.NewDraft()
	must(t, err)
	second, err := dir.NewDraft()
	must(t, err)
	_, err = first.Write([]byte("body"))
	must(t, err)
	if _, err := second.Write([]byte("body")); err == nil {
		t.Error("both were written")
	}
	first.Discard()
	second.Discard()
	keep(t, dir, "a", 0)
}

func TestAFolderIsNotPrunedAtEveryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := Dir(t.TempDir())
		old := keep(t, dir, "a", maxAge+time.Hour)
		dir.PruneIfDue()
		must(t, dir.WriteNote("key", 1))
		wantFiles(t, map[string]bool{old: true})
		time.Sleep(pruneInterval)
		dir.PruneIfDue()
		wantFiles(t, map[string]bool{old: false})
	})
}
