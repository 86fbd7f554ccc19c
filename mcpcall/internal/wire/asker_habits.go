package wire

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"x402.example/x402/internal/rawjson"
)

// maxHabits bounds a set of habits, since a caller may choose the name in a request.
const maxHabits = 10_000

// habits is a set of things that a server's tools have been seen to do. The zero value is empty.
type habits[K comparable] map[K]bool

func (h *habits[K]) add(key K) {
	if *h == nil {
		*h = habits[K]{}
	}
	if len(*h) < maxHabits {
		(*h)[key] = true
	}
}

// toolKey stands for a request's method and the name in its params. A caller chooses that name, which
// may be very long, or that of a tool although the request is for something else.
type toolKey [sha256.Size]byte

func newToolKey(req Request) toolKey {
	return sha256.Sum256(append([]byte(req.Method+"\x00"), req.Params.Bytes("name")...))
}

// formKey stands for a tool, with the names of the fields that a question has.
type formKey [sha256.Size]byte

func newFormKey(tool toolKey, question json.RawMessage) formKey {
	params := rawjson.Members(question)
	fields := rawjson.Members(rawjson.Members(params["requestedSchema"])["properties"])
	names := append([]string{string(tool[:]), params.Text("mode")}, slices.Sorted(maps.Keys(fields))...)
	return sha256.Sum256([]byte(strings.Join(names, "\x00")))
}
