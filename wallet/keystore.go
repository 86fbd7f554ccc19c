package wallet

import (
	"crypto/aes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/google/uuid"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// ErrWrongPassphrase is the cause of a keystore's refusal to open.
var ErrWrongPassphrase = errors.New("the passphrase is wrong")

// scryptN is go-ethereum's standard cost: 256 MiB and most of a second. Only tests lower it.
var scryptN = keystore.StandardScryptN

// Bounds on the work that a keystore may ask for, each several times what any wallet writes.
const (
	maxScryptMemory = 1 << 30
	maxScryptWork   = 4 * maxScryptMemory
	maxPBKDF2Rounds = 10_000_000
)

// Keystore is a key under a passphrase, in version 3 of Ethereum's keystore
// format. A Solana key is kept as its 64 bytes, so no EVM wallet can take it for its own.
type Keystore struct {
	Address string              `json:"address"`
	Crypto  keystore.CryptoJSON `json:"crypto"`
	ID      string              `json:"id"`
	Version json.Number         `json:"version"`
}

// Encrypt locks the key with a passphrase, which must not be empty.
func (k *Key) Encrypt(passphrase string) (*Keystore, error) {
	if strings.TrimSpace(passphrase) == "" {
		return nil, fault.Usage.New("the passphrase is empty")
	}
	sealed, err := keystore.EncryptDataV3(k.secret(), []byte(passphrase), scryptN, keystore.StandardScryptP)
	if err != nil {
		return nil, err
	}
	address := string(k.address)
	if k.evm != nil {
		address = strings.ToLower(address[2:])
	}
	return &Keystore{Address: address, Crypto: sealed, ID: uuid.NewString(), Version: "3"}, nil
}

// IsKeystore reports whether text is meant as a keystore, right or wrong.
func IsKeystore(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(strings.Map(visible, text)), "{")
}

// ParseKeystore reads a keystore without opening it.
func ParseKeystore(text string) (*Keystore, error) {
	var s Keystore
	switch err := json.Unmarshal([]byte(strings.Map(visible, text)), &s); {
	case err != nil:
		// The decoder's message may quote the text.
		return nil, fault.Usage.New("the keystore is not the JSON that it should be: it may be cut short")
	case s.Crypto.CipherText == "":
		return nil, fault.Usage.New("the JSON is not a keystore: it has no crypto.ciphertext")
	case s.Version != "3":
		return nil, fault.Usage.New("the keystore is of version %.10q; only version 3 can be read", s.Version)
	}
	return &s, s.checkParameters()
}

// checkParameters refuses what would make go-ethereum panic, or work without end.
func (s *Keystore) checkParameters() error {
	number := func(name string) float64 {
		n, _ := s.Crypto.KDFParams[name].(float64)
		return n
	}
	has := func(name string) bool {
		_, ok := s.Crypto.KDFParams[name].(string)
		return ok
	}
	var complete, affordable bool
	switch s.Crypto.KDF {
	case "scrypt":
		memory := 128 * number("n") * number("r")
		complete = min(number("n"), number("r"), number("p")) >= 1
		affordable = memory <= maxScryptMemory && memory*number("p") <= maxScryptWork && number("r")*number("p") <= 1<<16
	case "pbkdf2":
		complete, affordable = has("prf") && number("c") >= 1, number("c") <= maxPBKDF2Rounds
	}
	if !complete || !has("salt") || number("dklen") < 32 || number("dklen") > 64 || len(s.Crypto.CipherParams.IV) != 2*aes.BlockSize {
		return fault.Usage.New("the keystore's encryption parameters are missing or damaged")
	}
	if !affordable {
		return fault.Usage.New("the keystore asks for more work than the limit: 1 GiB for scrypt, %d rounds for PBKDF2", maxPBKDF2Rounds)
	}
	return nil
}

// Decrypt opens the keystore, and checks the key against the address that it names.
func (s *Keystore) Decrypt(passphrase string) (key *Key, err error) {
	secret, err := keystore.DecryptDataV3(s.Crypto, passphrase)
	switch {
	case errors.Is(err, keystore.ErrDecrypt):
		return nil, fault.KeyStore.New("%w", ErrWrongPassphrase)
	case err != nil:
		return nil, fault.KeyStore.New("the keystore is damaged: %w", err)
	case len(secret) > secretBytes:
		key, err = solanaKey(secret)
	default:
		// Early wallets dropped leading zeros.
		key, err = newKey(protocol.EVM, common.LeftPadBytes(secret, secretBytes))
	}
	if named, bad := protocol.ParseAddress(s.Address); err == nil && bad == nil && named != key.address {
		return nil, fault.KeyStore.New("the keystore is damaged: it names %s, but holds the key of %s", named, key.address)
	}
	return key, err
}

// WriteFile saves the keystore durably, for its owner's eyes only. It never replaces a file.
func (s *Keystore) WriteFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fault.KeyStore.New("%w", err)
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return fault.KeyStore.New("%w", err)
	}
	// The file's name, and that of a new folder, last only once their parents are synced.
	for _, parent := range []string{filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
		if folder, err := os.Open(parent); err == nil {
			_, _ = folder.Sync(), folder.Close() // Windows cannot sync a folder, and has no need to
		}
	}
	return nil
}
