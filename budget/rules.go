package budget

import (
	"context"
	"encoding/json"

	"x402.example/x402/protocol"
)

// Rule is one of the owner's rules. The ledger keeps them so that they are checked
// under the same lock as the limits, but it does not read their bodies.
type Rule struct {
	ID int64
	// Scope and Payee, where set, say that the rule has no bearing on other payments.
	protocol.Scope
	Payee protocol.Address
	Body  json.RawMessage
}

// AddRule stores a rule and returns its id. If there is one just like it, that is returned instead.
func (l *Ledger) AddRule(ctx context.Context, r Rule) (id int64, err error) {
	err = l.write(ctx, func(v View) error {
		row := []any{r.Server, r.Tool, r.Agent, r.Payee, string(r.Body)}
		if v.tx.Get(`SELECT id FROM rules WHERE server = $1 AND tool = $2 AND agent = $3 AND payee = $4 AND body = $5`, row...)(&id) {
			return nil
		}
		// An id is never used twice, so an old `policy remove` cannot hit a new rule.
		v.tx.Get(`UPDATE settings SET last_rule = last_rule + 1 RETURNING last_rule`)(&id)
		v.tx.Exec(`INSERT INTO rules VALUES ($6, $1, $2, $3, $4, $5)`, append(row, id)...)
		return nil
	})
	return id, err
}

// RemoveRule removes a rule, and reports whether there was one.
func (l *Ledger) RemoveRule(ctx context.Context, id int64) (found bool, err error) {
	err = l.write(ctx, func(v View) error {
		found = v.tx.Exec(`DELETE FROM rules WHERE id = $1`, id) > 0
		return nil
	})
	return found, err
}

// Rules lists every rule.
func (v View) Rules() []Rule { return v.rules(`TRUE`) }

// RulesFor lists the rules that may bear on a payment to one payee.
func (v View) RulesFor(scope protocol.Scope, payee protocol.Address) []Rule {
	return v.rules(covering+` AND payee IN ('', $5)`, coverArgs(scope, payee)...)
}

// RulesIn lists the rules that may bear on anything in a scope.
func (v View) RulesIn(scope protocol.Scope) []Rule { return v.rules(covering, coverArgs(scope)...) }

func (v View) rules(where string, args ...any) (rules []Rule) {
	for scan := range v.tx.Query(`SELECT id, server, tool, agent, payee, body FROM rules WHERE `+where+` ORDER BY id`, args...) {
		var r Rule
		scan(&r.ID, &r.Server, &r.Tool, &r.Agent, &r.Payee, (*[]byte)(&r.Body))
		rules = append(rules, r)
	}
	return rules
}
