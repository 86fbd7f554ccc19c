package e2e

import (
	"testing"

	"x402.example/x402/e2e/rig"
)

// wantRefunded checks that the seller has kept just its charges, and that the ledger counts just those.
func wantRefunded(t *testing.T, u *rig.User, seller *rig.ChannelSeller, charged int64) {
	t.Helper()
	u.WantSpent(charged)
	wantEqual(t, "what the seller gets", seller.ClaimAll(t), charged)
	wantEqual(t, "what the ledger counts", counted(u), charged)
}

func TestRefundFromASellerThatHasMoved(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t *testing.T, kind channelKind) {
		u, seller := channelUser(t, shared, "0.05"), shared.SellByChannel(t, kind.ChannelTerms)
		old := rig.NewInterceptor(t, seller.URL)
		u.Must(kind.buy(&rig.ChannelSeller{MCP: old.URL + "/mcp", HTTP: old.URL + "/paid"}, "first")...)
		old.Close()
		u.Run("channel", "refund").Want(3).Says("--server")

		moved := seller.HTTP
		if kind.tool != "" {
			u.Must("server", "add", "moved", seller.MCP)
			moved = "moved"
		}
		u.Must("channel", "refund", "--server", moved).Says("Got back 0.04 USDC")
		wantRefunded(t, u, seller, rig.Cent)
	})
}

func TestRefundThroughALogin(t *testing.T) {
	t.Parallel()
	u, seller := channelUser(t, shared, "0.05"), shared.SellByChannel(t, rig.ChannelTerms{})
	u.Env["DBUS_SESSION_BUS_ADDRESS"] = rig.NewKeyring(t).Bus
	private := rig.RequireLogin(t, seller.MCP)
	u.Must("server", "add", "shop", private)
	u.LogIn(t, "shop")
	u.Must("call", "shop", "channel", "--yes")

	u.Must("server", "logout", "shop")
	u.Run("channel", "refund").Want(3).Says("x402 server login shop")
	u.LogIn(t, "shop")
	u.Must("server", "add", "another-name", private) // which has no login
	u.Must("channel", "refund").Says("Got back 0.04 USDC")
	wantRefunded(t, u, seller, rig.Cent)
}

func TestRefundAfterACallsReplyWasLost(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t *testing.T, kind channelKind) {
		kind.Validity = 15 // how long the refund waits for that call to be over
		u, seller := channelUser(t, shared, "0.05"), shared.SellByChannel(t, kind.ChannelTerms)
		seller.OnPaid(rig.LoseReply)
		u.Run(kind.buy(seller, "lost")...).Want(7)
		seller.OnPaid(nil)

		u.Must("channel", "refund").Says("Got back 0.04 USDC")
		u.Run(kind.buy(seller, "lost")...).Want(7).Says("--pay-again")
		wantRefunded(t, u, seller, rig.Cent)
	})
}

func TestRefundWhoseOwnReplyIsLost(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t *testing.T, kind channelKind) {
		u, seller := channelUser(t, shared, "0.05"), shared.SellByChannel(t, kind.ChannelTerms)
		u.Must(kind.buy(seller, "first")...)
		seller.OnPaid(rig.LoseRequest)
		u.Run("channel", "refund", "--timeout", "10s").Want(3).Says("was not refunded")
		seller.OnPaid(rig.LoseReply)
		u.Must("channel", "refund").Says("Got back 0.04 USDC")
		wantRefunded(t, u, seller, rig.Cent)
	})
}
