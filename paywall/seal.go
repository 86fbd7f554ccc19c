package paywall

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"x402.example/x402/siwx"
)

const sealBytes = 16

// seal ends the nonce of a sign-in challenge. It shows later that we issued the
// challenge, for this tool and at that time, though nothing was stored for a stranger.
func (t *Tool) seal(nonce, issuedAt string) string {
	mac := hmac.New(sha256.New, t.wall.secret)
	mac.Write(encode([]string{t.listing.Name, nonce, issuedAt}))
	return hex.EncodeToString(mac.Sum(nil)[:sealBytes])
}

func (t *Tool) issued(info siwx.Info) bool {
	cut := max(0, len(info.Nonce)-2*sealBytes)
	return hmac.Equal([]byte(info.Nonce[cut:]), []byte(t.seal(info.Nonce[:cut], info.IssuedAt)))
}

// agreeSecret gives every wall on one store the same random secret: each
// word of it is the mark of whichever wall was first to claim that word.
func agreeSecret(ctx context.Context, store Store) ([]byte, error) {
	secret := make([]byte, sealBytes)
	rand.Read(secret)
	for i := 0; i < len(secret); i += 4 {
		word, _, err := store.Claim(ctx, newKey("secret", strconv.Itoa(i)), binary.BigEndian.Uint32(secret[i:]), time.Now().AddDate(50, 0, 0))
		if err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(secret[i:], word)
	}
	return secret, nil
}
