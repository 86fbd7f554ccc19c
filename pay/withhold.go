package pay

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/tidwall/gjson"

	"x402.example/x402/protocol"
)

const (
	// telltale is how much of a secret's start is looked for, so that one that was cut short is found too.
	telltale = 39
	// feePayersSlot is the part of an encoded Solana transaction that comes before our signature. It is mostly zeroes.
	feePayersSlot = 88
)

// secrets are the spellings of an attempt's signatures, which a server that echoes its requests would put in its reply.
type secrets [][]byte

func (a Attempt) secrets() (all secrets) {
	proof, _ := protocol.DecodeBase64(a.Proof) // empty if there is none
	signed := gjson.GetManyBytes(a.Payment, "payload.transaction", "payload.signature", "extensions."+protocol.ExtGasPermit+".info.signature")
	transaction, permit := signed[0].Str, signed[2].Str
	if _, err := hexutil.Decode(permit); err != nil {
		permit = "" // an extension that we only echo may hold anything
	}
	for _, s := range []string{transaction[min(feePayersSlot, len(transaction)):], signed[1].Str, permit, gjson.GetBytes(proof, "signature").Str, a.Proof} {
		if s = strings.TrimRight(s, "="); len(s) < 64 {
			continue
		}
		all = append(all, []byte(s))
		for skip := range 3 { // inside base64 it has one of three spellings, by where it starts
			all = append(all, base64.StdEncoding.AppendEncode(nil, []byte(s[skip:skip+(len(s)-skip)/3*3])))
		}
	}
	return all
}

// mask overwrites the secrets with x, which leaves JSON and base64 valid. It copies only what it changes.
func (all secrets) mask(said []byte) []byte {
	for _, secret := range all {
		if !bytes.Contains(said, secret[:telltale]) {
			continue
		}
		said = bytes.Clone(said)
		for rest := said; ; {
			i := bytes.Index(rest, secret[:telltale])
			if i < 0 {
				break
			}
			for n := 0; n < len(secret) && i+n < len(rest) && rest[i+n] == secret[n]; n++ {
				rest[i+n] = 'x'
			}
			rest = rest[i+telltale:]
		}
	}
	return said
}

func (all secrets) maskText(said string) string { return string(all.mask([]byte(said))) }

// maskedError is an error with other words.
type maskedError struct {
	error
	words string
}

func (e maskedError) Error() string { return e.words }
func (e maskedError) Unwrap() error { return e.error }

func (all secrets) maskError(err error) error {
	if err != nil {
		if words := all.maskText(err.Error()); words != err.Error() {
			return maskedError{err, words}
		}
	}
	return err
}

// withhold takes the attempt's signatures out of all that is printed, recorded or told to a hook.
func (a Attempt) withhold(reply Reply, err error) (Reply, error) {
	if a.Payment == nil && a.Proof == "" {
		return reply, err
	}
	all := a.secrets()
	reply.Result, reply.Failure = all.mask(reply.Result), all.maskError(reply.Failure)
	if reply.Challenge != nil {
		c := *reply.Challenge
		c.Error, reply.Challenge = all.maskText(c.Error), &c
	}
	if reply.Receipt != nil {
		r := *reply.Receipt
		r.ErrorReason, r.ErrorMessage = all.maskText(r.ErrorReason), all.maskText(r.ErrorMessage)
		r.Extensions, r.Extra, reply.Receipt = all.mask(r.Extensions), all.mask(r.Extra), &r
	}
	return reply, all.maskError(err)
}
