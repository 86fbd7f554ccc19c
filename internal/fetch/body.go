package fetch

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"os"
	"unicode/utf8"
)

const (
	// memoryBytes is the most of a request's body that is held in memory.
	memoryBytes = 1 << 20
	// shownBytes is the longest body that is shown and recorded as it is.
	shownBytes = 2 << 10
)

// Body is a private copy of a request's body, so that the paid request has
// the very bytes that were priced, even if their file changes in between.
type Body struct {
	head   []byte
	spool  *os.File // the whole body, if it is longer than memoryBytes
	size   int64
	digest []byte
}

// ReadBody copies r. The caller closes the result.
func ReadBody(r io.Reader) (*Body, error) {
	hash := sha256.New()
	r = io.TeeReader(r, hash)
	head, err := io.ReadAll(io.LimitReader(r, memoryBytes+1))
	if err != nil {
		return nil, err
	}
	b := &Body{head: head, size: int64(len(head))}
	if b.size > memoryBytes {
		if b.spool, err = os.CreateTemp("", "x402-body-*"); err != nil {
			return nil, err
		}
		os.Remove(b.spool.Name()) // where an open file can lose its name, even a crash leaves nothing behind
		if b.size, err = io.Copy(b.spool, io.MultiReader(bytes.NewReader(head), r)); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	b.digest = hash.Sum(nil)
	return b, nil
}

// Close removes the copy. A nil Body has none.
func (b *Body) Close() error {
	if b == nil || b.spool == nil {
		return nil
	}
	defer os.Remove(b.spool.Name())
	return b.spool.Close()
}

func (b *Body) attach(req *http.Request) {
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if start := bytes.TrimSpace(b.head); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		req.Header.Set("Content-Type", "application/json")
	}
	req.ContentLength = b.size
	if b.spool != nil {
		req.Body = io.NopCloser(io.NewSectionReader(b.spool, 0, b.size))
		req.Header.Set("Expect", "100-continue") // a server can name its price before the upload
	} else if b.size > 0 {
		req.Body = io.NopCloser(bytes.NewReader(b.head))
	}
}

// bodySummary identifies a body: by itself if it is short text, else by its digest.
type bodySummary struct {
	Text   string `json:"body,omitempty"`
	Size   int64  `json:"bodyBytes,omitzero"`
	SHA256 string `json:"bodySha256,omitempty"`
}

func (b *Body) summary() bodySummary {
	switch {
	case b == nil:
		return bodySummary{}
	case b.size <= shownBytes && isText(b.head):
		return bodySummary{Text: string(b.head)}
	}
	return bodySummary{Size: b.size, SHA256: hex.EncodeToString(b.digest)}
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }
