package budget

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/sqldb"
	"x402.example/x402/protocol"
)

const (
	// tokenPrefix lets a secret scanner know a token.
	tokenPrefix = "x402_"
	tokenBytes  = 32
)

// CheckTokenForm refuses what cannot be a token. Its error does not repeat it.
func CheckTokenForm(token string) error {
	encoded, hasPrefix := strings.CutPrefix(token, tokenPrefix)
	random, err := base64.RawURLEncoding.DecodeString(encoded)
	if !hasPrefix || err != nil || len(random) != tokenBytes || strings.ContainsAny(encoded, "\r\n") {
		return badToken("the token is malformed: it should be %s and 43 more characters", tokenPrefix)
	}
	return nil
}

// Token is a new token. The ledger keeps only its hash, so it cannot be shown again.
type Token struct {
	Agent  string `json:"agent"`
	Secret string `json:"token"`
	// Expires is nil if it does not.
	Expires *time.Time `json:"expires"`
}

// Access is what a token gave when it was checked. A purchase that is made with it has the token checked again.
type Access struct {
	Agent
	// Expires is the token's, or nil.
	Expires *time.Time `json:"expires"`

	hash string
}

// TokenID tells this token from any other. It is no secret.
func (a *Access) TokenID() string { return a.hash }

// Owns reports whether the payment was made with one of this agent's tokens.
func (a *Access) Owns(p Payment) bool { return p.WithToken && p.Agent == a.Name }

func hashToken(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// NewToken gives an agent another token, and leaves its others as they are.
// With no lifetime, it has the one that the agent was added with.
func (l *Ledger) NewToken(ctx context.Context, agent string, lifetime time.Duration) (token Token, err error) {
	err = l.write(ctx, func(v View) error {
		record, found := v.agent(agent)
		if !found {
			return errNoAgent(agent)
		}
		token = v.insertToken(record.Name, cmp.Or(lifetime, record.Lifetime))
		return nil
	})
	return token, err
}

func (v View) insertToken(agent string, lifetime time.Duration) Token {
	random := make([]byte, tokenBytes)
	rand.Read(random)
	secret := tokenPrefix + base64.RawURLEncoding.EncodeToString(random)
	var expires int64
	if lifetime > 0 {
		expires = millis(v.Now().Add(lifetime))
	}
	v.tx.Exec(`INSERT INTO tokens VALUES ($1, $2, $3, $4)`,
		hashToken(secret), agentKey(agent), v.lastSerial(agent)+1, expires)
	return Token{Agent: agent, Secret: secret, Expires: optionalTime(expires)}
}

func (v View) lastSerial(agent string) (serial int64) {
	v.tx.QueryRow(`SELECT coalesce(max(serial), 0) FROM tokens WHERE agent = $1`, agentKey(agent)).Scan(&serial)
	return serial
}

// Revoke ends all of an agent's tokens, and drops its approval requests and their answers. Its limits and rules stay.
func (l *Ledger) Revoke(ctx context.Context, agent string) (AgentStatus, error) {
	return l.changeAgent(ctx, agent, View.revokeAll)
}

// RevokeOlder ends all of an agent's tokens but the newest.
func (l *Ledger) RevokeOlder(ctx context.Context, agent string) (AgentStatus, error) {
	return l.changeAgent(ctx, agent, func(v View, name string) {
		v.tx.Exec(`DELETE FROM tokens WHERE agent = $1 AND serial < $2`, agentKey(name), v.lastSerial(name))
	})
}

func (v View) revokeAll(agent string) {
	v.tx.Exec(`DELETE FROM tokens WHERE agent = $1`, agentKey(agent))
	v.tx.Exec(`DELETE FROM approvals WHERE agent = $1`, agent)
}

func (l *Ledger) changeAgent(ctx context.Context, name string, change func(View, string)) (AgentStatus, error) {
	var status AgentStatus
	err := l.write(ctx, func(v View) error {
		record, found := v.agent(name)
		if !found {
			return errNoAgent(name)
		}
		change(v, record.Name)
		status = v.agentStatus(record)
		return nil
	})
	return status, err
}

// Authenticate checks a token. One that is malformed, unknown, revoked or expired is fault.Unauthorized.
func (l *Ledger) Authenticate(ctx context.Context, token string) (*Access, error) {
	if err := CheckTokenForm(token); err != nil {
		return nil, err
	}
	access := &Access{hash: hashToken(token)}
	agentLookup := tokenAgentLookup(access.hash)
	err := l.viewPlanned(ctx, sqldb.Plan{tokenLookup(access.hash), agentLookup}, func(v View) error {
		expires, err := v.liveToken(access.hash)
		if err != nil {
			return err
		}
		var body []byte
		found := v.tx.LookupRow(agentLookup).Scan(&body)
		if !found {
			return fault.Ledger.New("the token's agent is missing from the ledger")
		}
		var record agentRecord
		v.tx.Fail(json.Unmarshal(body, &record))
		access.Agent, access.Expires = record.Agent, optionalTime(expires)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return access, nil
}

// CheckAccess refuses a token that has since been revoked or has expired, and a server
// that was not granted to it. A nil access is the owner's, and passes.
func (v View) CheckAccess(access *Access, server protocol.Endpoint) error {
	if access == nil {
		return nil
	}
	if _, err := v.liveToken(access.hash); err != nil {
		return err
	}
	if !access.AnyServer && !access.Grants(server) {
		return fault.PolicyDenied.New("%.200s is not one of this agent's servers", server).WithReason(reason.NotGranted)
	}
	return nil
}

func tokenLookup(hash string) sqldb.Lookup {
	return sqldb.Lookup{Table: "tokens", SQL: `SELECT expires FROM tokens WHERE hash = $1`, Args: []any{hash}}
}

// tokenAgentLookup is for views alone, since it reads two tables.
func tokenAgentLookup(hash string) sqldb.Lookup {
	const query = `SELECT body FROM agents JOIN tokens ON tokens.agent = agents.key WHERE hash = $1`
	return sqldb.Lookup{SQL: query, Args: []any{hash}}
}

func (v View) liveToken(hash string) (expires int64, err error) {
	found := v.tx.LookupRow(tokenLookup(hash)).Scan(&expires)
	switch {
	case !found:
		return 0, badToken("the wallet does not know this token, or it has been revoked")
	case expires != 0 && expires <= millis(v.Now()):
		return 0, badToken("the token expired at %s", fromMillis(expires).Format(time.RFC3339))
	}
	return expires, nil
}

func badToken(format string, args ...any) error {
	return fault.Unauthorized.New(format, args...).WithReason(reason.BadToken)
}

// LiveTokens gives the agent of each token that works, by the token's TokenID.
func (v View) LiveTokens() map[string]string {
	names := map[string]string{}
	for _, record := range v.agents(`TRUE`) {
		names[agentKey(record.Name)] = record.Name
	}
	live := map[string]string{}
	for scan := range v.tx.Query(`SELECT hash, agent FROM tokens WHERE expires = 0 OR expires > $1`, millis(v.Now())) {
		var hash, agent string
		scan(&hash, &agent)
		live[hash] = names[agent]
	}
	return live
}

// RevokeStale is for an old copy of a ledger, which knows nothing of what was revoked or used up since. It ends each
// token that is not among the LiveTokens of the newer ledger, and drops every approval that was given.
// It gives the agents that have lost a token, in order.
func (l *Ledger) RevokeStale(ctx context.Context, stillLive map[string]string) (agents []string, err error) {
	err = l.write(ctx, func(v View) error {
		for hash, agent := range v.LiveTokens() {
			if stillLive[hash] != agent {
				v.tx.Exec(`DELETE FROM tokens WHERE hash = $1`, hash)
				agents = append(agents, agent)
			}
		}
		v.tx.Exec(`DELETE FROM approvals WHERE state = 'approved'`)
		return nil
	})
	slices.Sort(agents)
	return slices.Compact(agents), err
}
