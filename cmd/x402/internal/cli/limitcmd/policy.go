package limitcmd

import (
	"context"
	"slices"
	"strconv"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/cli/cmdenv"
	"x402.example/x402/cmd/x402/internal/cli/flags"
	"x402.example/x402/cmd/x402/internal/servers"
	"x402.example/x402/cmd/x402/internal/ui"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/fault"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// NewPolicy makes "x402 policy" and its subcommands.
func NewPolicy(env *cmdenv.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Say which payments are refused, asked about or allowed",
		Long: `Rules apply in this order: deny, require, ask, allow. With no matching allow
rule and no --yes, a person is asked. Limits hold whatever the rules say.`,
		Example: `  x402 policy allow --server search --max-amount 0.05
  x402 policy ask --above 0.50
  x402 policy list`,
	}
	cmd.AddCommand(
		newPolicyRule(env, policy.Allow, "Consent beforehand to matching payments",
			`  x402 policy allow --server search --max-amount 0.05
  x402 policy allow --agent claude --network base-sepolia --for 8h`),
		newPolicyRule(env, policy.Ask, "Always ask a person about matching payments, even with --yes",
			`  x402 policy ask --above 0.50`),
		newPolicyRule(env, policy.Deny, "Refuse matching payments",
			`  x402 policy deny --server https://example.com    # the whole origin
  x402 policy deny --agent claude --above 0.10`),
		newPolicyRule(env, policy.Require, "Refuse every payment that does not match",
			`  x402 policy require --network base --asset USDC
  x402 policy require --max-lock 1h`),
		newPolicyList(env),
		newPolicyRemove(env),
	)
	return cmd
}

type ruleOptions struct {
	rule     policy.Rule
	scope    flags.Scope
	lifetime time.Duration
}

func newPolicyRule(env *cmdenv.Env, effect policy.Effect, short, example string) *cobra.Command {
	o := ruleOptions{rule: policy.Rule{Effect: effect}}
	cmd := &cobra.Command{
		Use:     string(effect),
		Short:   short,
		Example: example,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), env) },
	}
	o.scope.Add(cmd)
	flags.AddConditions(cmd, &o.rule.Conditions)
	fs := cmd.Flags()
	fs.Var(flags.Dollars(&o.rule.Above), "above", "only a price above this")
	fs.Var(flags.Parsed(&o.rule.PayTo, "ADDRESS", protocol.ParseAddress), "pay-to", "only this payee")
	fs.Var(flags.Dollars(&o.rule.MaxShare), "max-share", "only a payee who gets at most this much of the price")
	fs.Var(flags.Parsed(&o.lifetime, "DURATION", protocol.ParseDuration), "for", "let the rule expire after this long")
	return cmd
}

func (o *ruleOptions) run(ctx context.Context, env *cmdenv.Env) error {
	rule, err := o.parse(env)
	if err != nil {
		return err
	}
	ledger, err := env.Ledger(ctx)
	if err != nil {
		return err
	}
	now, err := ledger.Now(ctx)
	if err != nil {
		return err
	}
	if o.lifetime > 0 {
		rule.Expires = now.Add(o.lifetime).UTC()
	}
	rule.ID, err = ledger.AddRule(ctx, rule)
	if err != nil {
		return err
	}
	warnIfUnknown(ctx, env, rule.Scope, rule.Effect.Match())
	return printRules(env.IO, env.ServerNames(), rule)
}

func (o *ruleOptions) parse(env *cmdenv.Env) (policy.Rule, error) {
	rule := o.rule
	scope, err := o.scope.Resolve(env)
	if err != nil {
		return rule, err
	}
	rule.Scope = scope
	if rule.Effect.Match() == protocol.Narrowly {
		rule.SavedAs = ""
	}
	if err := rule.Validate(); err != nil {
		return rule, err
	}
	return rule, checkAssetName(env, rule.Asset)
}

// checkAssetName refuses a misspelt token, with which a deny rule would deny nothing.
func checkAssetName(env *cmdenv.Env, name string) error {
	c, err := env.Config()
	if err != nil {
		return err
	}
	if name == "" || slices.ContainsFunc(c.Assets.All(), func(asset protocol.Asset) bool { return asset.Is(name) }) {
		return nil
	}
	return fault.Usage.New("%.50q is not the symbol or the address of a known token", name).
		WithHint("See `x402 asset list`.")
}

func newPolicyList(env *cmdenv.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the rules in force",
		Example: "  x402 policy list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runPolicyList(cmd.Context(), env) },
	}
}

func runPolicyList(ctx context.Context, env *cmdenv.Env) error {
	var rules []policy.Rule
	err := env.View(ctx, func(v budget.View) (err error) {
		rules, err = v.Rules()
		rules = slices.DeleteFunc(rules, func(r policy.Rule) bool { return !r.Live(v.Now()) })
		return err
	})
	if err != nil {
		return err
	}
	return printRules(env.IO, env.ServerNames(), rules...)
}

func printRules(out *ui.Streams, names servers.Names, rules ...policy.Rule) error {
	listing := ui.Listing[policy.Rule]{
		Header: []string{"ID", "RULE", "LASTS", "CONDITIONS"},
		Empty:  "There are no rules: every payment needs the prompt, or --yes.",
		Cells:  func(r policy.Rule) []string { return ruleCells(names, r) },
	}
	return listing.Print(out, rules...)
}

func ruleCells(names servers.Names, r policy.Rule) []string {
	lasts := "always"
	if !r.Expires.IsZero() {
		lasts = "until " + ui.LocalTime(r.Expires)
	}
	r.Server = protocol.Endpoint(names.OfScope(r.Scope))
	conditions := shellescape.QuoteCommand(hint.RuleFlags(r.Conditions))
	if r.Exact && r.Agent == "" {
		conditions += " (not for agents)"
	}
	return []string{strconv.FormatInt(r.ID, 10), string(r.Effect), lasts, conditions}
}

func newPolicyRemove(env *cmdenv.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "remove ID...",
		Short:   "Remove rules",
		Example: "  x402 policy remove 3",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, ids []string) error { return runPolicyRemove(cmd.Context(), env, ids) },
	}
}

func runPolicyRemove(ctx context.Context, env *cmdenv.Env, ids []string) error {
	ledger, err := env.Ledger(ctx)
	if err != nil {
		return err
	}
	for _, typed := range ids {
		id, _ := strconv.ParseInt(typed, 10, 64) // no rule has the id 0
		found, err := ledger.RemoveRule(ctx, id)
		if err != nil {
			return err
		}
		if !found {
			return fault.Usage.New("there is no rule %q", typed).WithHint("See `x402 policy list`.")
		}
		env.IO.Note("Removed rule %d.", id)
	}
	return nil
}
