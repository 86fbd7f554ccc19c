package wallet

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	_ "embed"
	"math/big"
	"slices"
	"strings"

	"x402.example/x402/fault"
)

// englishWords is the word list of BIP-39, by Marek Palatinus, Pavol Rusnak, Aaron Voisine and
// Sean Bowe (github.com/bitcoin/bips, MIT licence). The libraries for it index every language
// as they load, which would cost each payment a millisecond and a garbage collection.
//
//go:embed bip39-english.txt
var englishWords string

// phraseSeed checks a phrase, and stretches it into the seed from which its keys derive.
func phraseSeed(words []string, passphrase string) ([]byte, error) {
	list, bits := strings.Fields(englishWords), new(big.Int)
	for i, word := range words {
		index, known := slices.BinarySearch(list, word)
		if !known {
			return nil, fault.Usage.New("word %d of the phrase is not in the English BIP-39 word list", i+1)
		}
		bits.Lsh(bits, 11).Or(bits, big.NewInt(int64(index)))
	}
	if n := len(words); n < 12 || n > 24 || n%3 != 0 {
		return nil, fault.Usage.New("the phrase has %d words, not 12, 15, 18, 21 or 24", n)
	}
	// Every three words hold four bytes of entropy and one bit of its hash.
	checkBits := len(words) / 3
	entropy, check := new(big.Int).DivMod(bits, big.NewInt(1<<checkBits), new(big.Int))
	if hash := sha256.Sum256(entropy.FillBytes(make([]byte, 4*checkBits))); int64(hash[0]>>(8-checkBits)) != check.Int64() {
		return nil, fault.Usage.New("the phrase fails its checksum: a word is wrong or out of order")
	}
	return pbkdf2.Key(sha512.New, strings.Join(words, " "), []byte("mnemonic"+passphrase), 2048, 64)
}
