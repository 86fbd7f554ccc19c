package paywall

import (
	"errors"
	"math/big"
)

// order makes the debt that captures an amount from escrow, or returns all of it if that is zero.
func (s *sale) order(*big.Int) (Debt, error) {
	return Debt{}, errors.New("captures cannot be signed yet")
}
