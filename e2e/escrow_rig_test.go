package e2e

import (
	"testing"

	"x402.example/x402/e2e/rig"
)

func TestRigEscrowsForTheOfficialClient(t *testing.T) {
	t.Parallel()
	u, seller := shared.NewUser(t), shared.SellEscrow(t, rig.EscrowTerms{CaptureMode: "deferred"})
	result, err := officialClient(t, shared, u, seller.URL).CallTool(t.Context(), "escrow", nil)
	if err != nil || result.IsError {
		t.Fatalf("%+v, %v", result, err)
	}
	u.WantSpent(rig.EscrowPrice)
	seller.Capture(1234, true)
	u.WantSpent(1234)
}
