package hint

import (
	"al.essio.dev/pkg/shellescape"

	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// Command spells an x402 command so that it can be pasted into a shell.
func Command(args ...string) string { return "x402 " + shellescape.QuoteCommand(args) }

// RuleFlags spells a rule's conditions as `x402 policy` takes them.
func RuleFlags(c policy.Conditions) []string {
	flags := scopeFlags(c.Scope)
	flags = appendFlag(flags, "--network", c.Network.String())
	flags = appendFlag(flags, "--asset", c.Asset)
	flags = appendFlag(flags, "--scheme", c.Scheme)
	flags = appendFlag(flags, "--pay-to", string(c.PayTo))
	if c.Above != nil {
		flags = append(flags, "--above", c.Above.Decimal())
	}
	if c.MaxAmount != nil {
		flags = append(flags, "--max-amount", c.MaxAmount.Decimal())
	}
	if c.MaxShare != nil {
		flags = append(flags, "--max-share", c.MaxShare.Decimal())
	}
	if c.MaxLock > 0 {
		flags = append(flags, "--max-lock", c.MaxLock.String())
	}
	return flags
}

func scopeFlags(s protocol.Scope) []string {
	flags := appendFlag(nil, "--server", string(s.Server))
	flags = appendFlag(flags, "--tool", s.Tool)
	return appendFlag(flags, "--agent", s.Agent)
}

// appendFlag adds a flag, unless its value is empty.
func appendFlag(flags []string, name, value string) []string {
	if value == "" {
		return flags
	}
	return append(flags, name, value)
}
