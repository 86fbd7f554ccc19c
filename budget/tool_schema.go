package budget

import (
	"bytes"
	"context"
	"encoding/json"

	"x402.example/x402/internal/sqldb"
	"x402.example/x402/protocol"
)

// maxAgentSchemas is how much of an agent's storage its schemas may take. No pruning drops them.
const maxAgentSchemas = 32 << 20

// SchemaKey names a tool's schema. A server may show each caller another, so an agent with a token has its own.
type SchemaKey struct {
	// Holder is as in Digest.
	Holder string
	Server protocol.Endpoint
	Tool   string
}

// SaveToolSchema remembers a tool's input schema. A named purchase is known by its arguments as
// that schema types them, so finding its saved result must not depend on the server or a cache.
// An agent that has no room for it goes without, and its rerun asks the server.
func (l *Ledger) SaveToolSchema(ctx context.Context, key SchemaKey, body []byte) error {
	saved, err := l.ToolSchema(ctx, key)
	if err != nil || bytes.Equal(saved, body) {
		return err
	}
	return l.write(ctx, func(v View) error {
		v.deleteStored(`schemas`, ` WHERE holder = $1 AND server = $2 AND tool = $3`, key.Holder, key.Server, key.Tool)
		var used int64
		v.tx.QueryRow(`SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM schemas WHERE holder = $1`, key.Holder).Scan(&used)
		if key.Holder != "" && used+int64(len(body)+len(key.Server)) > maxAgentSchemas {
			return nil
		}
		size := v.chargeStorage(key.Holder, len(body)+len(key.Server))
		v.tx.Exec(`INSERT INTO schemas VALUES ($1, $2, $3, $4, $5)`, key.Holder, key.Server, key.Tool, size, body)
		return nil
	})
}

// ToolSchema gives what SaveToolSchema has kept, or nil.
func (l *Ledger) ToolSchema(ctx context.Context, key SchemaKey) (json.RawMessage, error) {
	const query = `SELECT body FROM schemas WHERE holder = $1 AND server = $2 AND tool = $3`
	lookup := sqldb.Lookup{Table: "schemas", SQL: query, Args: []any{key.Holder, key.Server, key.Tool}}
	var body []byte
	err := l.viewPlanned(ctx, sqldb.Plan{lookup}, func(v View) error {
		v.tx.LookupRow(lookup).Scan(&body)
		return nil
	})
	return bytes.Clone(body), err // other callers may have been given the same bytes
}
