package budget

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/text"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

var agentName = text.Pattern(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Agent is what the owner has granted to whoever has one of its tokens.
type Agent struct {
	// Name is unique in any letter case, as limits match it so.
	Name string `json:"agent"`
	// Servers are the saved servers that it may use, each for as long as the name points to that endpoint.
	Servers protocol.Servers `json:"servers"`
	// AnyServer lets it buy from servers that are not saved.
	AnyServer bool `json:"anyServer"`
	// SignIn lets it sign in, and so get whatever the wallet's address has paid for.
	SignIn bool `json:"signIn"`
}

// Grants reports whether the endpoint is one of the agent's servers, or is under one that is a whole origin.
func (a Agent) Grants(server protocol.Endpoint) bool {
	for _, granted := range a.Servers {
		if (protocol.Scope{Server: granted}).Covers(protocol.Scope{Server: server}, protocol.Narrowly) {
			return true
		}
	}
	return false
}

// Allowance is what a new agent may spend, and for how long.
type Allowance struct {
	Amount protocol.USD
	Period Period
	// MaxAmount, if set, is the highest price that it pays without a person's approval.
	MaxAmount *protocol.USD
	// Lifetime is that of its tokens. Zero is no end.
	Lifetime time.Duration
}

// agentRecord is an agent as it is stored, with what AddAgent made for it.
type agentRecord struct {
	Agent
	Lifetime time.Duration `json:"lifetime"`
	Period   int64         `json:"period"`
	Rules    []int64       `json:"rules"`
}

func agentKey(name string) string { return protocol.Scope{Agent: name}.Key().Agent }

// AddAgent makes an agent, its limit, its allow rules and its first token, or none of them. It takes the place of an
// agent of that name whose tokens have all ended, and of the limit and rules that were made with that one.
func (l *Ledger) AddAgent(ctx context.Context, agent Agent, allowance Allowance) (token Token, err error) {
	limit := Limit{Scope: protocol.Scope{Agent: agent.Name}, Period: allowance.Period, Amount: allowance.Amount}
	if err := validateAgent(agent, limit); err != nil {
		return Token{}, err
	}
	err = l.write(ctx, func(v View) error {
		if err := v.removeEndedAgent(agent.Name); err != nil {
			return err
		}
		v.setLimit(limit)
		record := agentRecord{Agent: agent, Lifetime: allowance.Lifetime, Period: int64(limit.Period)}
		for _, rule := range allowRules(agent, allowance.MaxAmount) {
			record.Rules = append(record.Rules, v.addRule(rule))
		}
		body, err := json.Marshal(record)
		if err != nil {
			return err
		}
		v.tx.Exec(`INSERT INTO agents VALUES ($1, $2)`, agentKey(agent.Name), string(body))
		token = v.insertToken(agent.Name, allowance.Lifetime)
		return nil
	})
	return token, err
}

func validateAgent(agent Agent, limit Limit) error {
	switch {
	case !agentName().MatchString(agent.Name):
		return fault.Usage.New(
			"an agent's name is up to 64 letters, digits, dots, hyphens and underscores, and %.70q is not", agent.Name)
	case len(agent.Servers) == 0 && !agent.AnyServer:
		return fault.Usage.New("an agent needs at least one server")
	case limit.Period == PerCall:
		return fault.Usage.New("an agent's budget must be for a length of time, or in total: one per call bounds nothing")
	}
	return limit.validate()
}

func allowRules(agent Agent, maxAmount *protocol.USD) (rules []policy.Rule) {
	if maxAmount == nil {
		return nil
	}
	servers := slices.Compact(slices.Sorted(maps.Values(agent.Servers)))
	if agent.AnyServer {
		servers = []protocol.Endpoint{""}
	}
	for _, server := range servers {
		conditions := policy.Conditions{Scope: protocol.Scope{Server: server, Agent: agent.Name}, MaxAmount: maxAmount}
		rules = append(rules, policy.Rule{Effect: policy.Allow, Conditions: conditions})
	}
	return rules
}

func (v View) removeEndedAgent(name string) error {
	old, found := v.agent(name)
	if !found {
		return nil
	}
	if v.agentStatus(old).Tokens > 0 {
		return fault.Usage.New("there is already an agent named %s", old.Name).
			WithDetails(fault.Details{Reason: reason.AgentExists, Agent: old.Name})
	}
	v.revokeAll(old.Name)
	v.removeLimits(protocol.Scope{Agent: old.Name}, Period(old.Period))
	for _, id := range old.Rules {
		v.tx.Exec(`DELETE FROM rules WHERE id = $1`, id)
	}
	v.tx.Exec(`DELETE FROM agents WHERE key = $1`, agentKey(name))
	return nil
}

// AgentStatus is an agent as things stand.
type AgentStatus struct {
	Agent
	// Tokens counts those that work. It is 0 once all are revoked or have expired.
	Tokens int `json:"tokens"`
	// Expires is when the last of its tokens does, or did. It is nil if one never does, or all are revoked.
	Expires *time.Time `json:"expires"`
}

// Agents lists the agents by name, revoked ones too.
func (v View) Agents() (agents []AgentStatus) {
	for _, record := range v.agents(`TRUE`) {
		agents = append(agents, v.agentStatus(record))
	}
	return agents
}

func (v View) agentStatus(record agentRecord) AgentStatus {
	status := AgentStatus{Agent: record.Agent}
	var last int64
	for scan := range v.tx.Query(`SELECT expires FROM tokens WHERE agent = $1`, agentKey(record.Name)) {
		var expires int64
		scan(&expires)
		if expires == 0 {
			expires = forever
		}
		if expires > millis(v.Now()) {
			status.Tokens++
		}
		last = max(last, expires)
	}
	if last != forever {
		status.Expires = optionalTime(last)
	}
	return status
}

func optionalTime(millis int64) *time.Time {
	if millis == 0 {
		return nil
	}
	return new(fromMillis(millis))
}

func (v View) agent(name string) (agentRecord, bool) {
	found := v.agents(`key = $1`, storable(agentKey(name)))
	if len(found) == 0 {
		return agentRecord{}, false
	}
	return found[0], true
}

func (v View) agents(where string, args ...any) (records []agentRecord) {
	for scan := range v.tx.Query(`SELECT body FROM agents WHERE `+where+` ORDER BY key`, args...) {
		var body []byte
		var record agentRecord
		scan(&body)
		v.tx.Fail(json.Unmarshal(body, &record))
		records = append(records, record)
	}
	return records
}

func errNoAgent(name string) error {
	return fault.Usage.New("there is no agent named %.70q", name).WithReason(reason.UnknownAgent)
}
