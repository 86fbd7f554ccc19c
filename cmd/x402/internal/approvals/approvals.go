// Package approvals reads and answers the approval requests that proxies have queued.
package approvals

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// Queued is an approval request, as --json prints it.
type Queued struct {
	ID      string               `json:"id"`
	State   budget.ApprovalState `json:"state"`
	Time    time.Time            `json:"time"`
	Expires time.Time            `json:"expires"`
	protocol.Scope
	Arguments json.RawMessage `json:"arguments"`
	Quote     *pay.Summary    `json:"quote"`
	SignIn    *consent.SignIn `json:"signIn,omitempty"`

	// Request is what the owner is shown.
	Request consent.Request `json:"-"`
}

// List reads the request with this id or, if that is nil, all of them, oldest first.
func List(ctx context.Context, ledger *budget.Ledger, id *string) ([]Queued, error) {
	var queue []Queued
	err := ledger.View(ctx, func(v budget.View) error {
		approvals, err := find(v, id)
		if err != nil {
			return err
		}
		for _, approval := range approvals {
			q, err := decode(v, approval)
			if err != nil {
				return err
			}
			queue = append(queue, q)
		}
		return nil
	})
	return queue, err
}

func decode(v budget.View, approval budget.Approval) (Queued, error) {
	request, err := Shown(v, approval)
	if err != nil {
		return Queued{}, err
	}
	return Queued{
		ID:        approval.ID,
		State:     approval.State,
		Time:      approval.Created,
		Expires:   approval.Expires,
		Scope:     request.Scope,
		Arguments: request.Arguments,
		Quote:     pay.Outcome{Quote: request.Quote}.Summary(),
		SignIn:    request.SignIn,
		Request:   request,
	}, nil
}

// Shown gives what a person is shown of a queued request, as things stand in v.
func Shown(v budget.View, approval budget.Approval) (request consent.Request, err error) {
	if err := json.Unmarshal(approval.Request, &request); err != nil {
		return request, fault.Ledger.New("request %s is damaged: %w", approval.ID, err)
	}
	if q := request.Quote; q != nil {
		request.Left = v.Headroom(request.Scope, budget.Run{}, q.Network.Test()).Left()
		request.PaidBefore = request.PaidBefore || v.HasPaid(*q, budget.Filter{Since: approval.Created})
		if !q.LockedUntil.IsZero() { // the lock starts with the payment, which is still to come
			q.LockedUntil = q.LockedUntil.Add(v.Now().Sub(approval.Created).Truncate(time.Second))
		}
	}
	return request, nil
}

func find(v budget.View, id *string) ([]budget.Approval, error) {
	if id == nil {
		return v.Approvals(), nil
	}
	approval, err := v.Approval(strings.ToLower(strings.TrimSpace(*id)))
	return []budget.Approval{approval}, err
}

// Record stores the owner's answer to a request, and gives the request's new state.
func Record(ctx context.Context, ledger *budget.Ledger, q Queued, answer consent.Answer) (budget.ApprovalState, error) {
	switch answer {
	case consent.Once:
		return budget.Approved, ledger.AnswerApproval(ctx, q.ID, budget.Approved)
	case consent.ForAnHour, consent.Always:
		if err := pay.SaveConsent(ctx, ledger, q.Request, answer); err != nil {
			return "", err
		}
		// The rule covers the call, and must not leave a spare approval behind when it is removed.
		return budget.Approved, ledger.RemoveApproval(ctx, q.ID)
	default:
		return budget.Denied, ledger.AnswerApproval(ctx, q.ID, budget.Denied)
	}
}
