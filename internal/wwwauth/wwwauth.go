// Package wwwauth reads the challenges of a WWW-Authenticate header (RFC 9110, section 11).
package wwwauth

import (
	"net/http"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"x402.example/x402/internal/text"
)

// Header is the name of the header.
const Header = "Www-Authenticate"

// Challenge is one scheme with its parameters.
type Challenge struct {
	// Scheme is in lower case. It is empty where a line starts with a parameter, as some servers' do.
	Scheme string
	Params []Param
}

// Param has its name in lower case, and its value without quotes or escapes.
type Param struct{ Name, Value string }

// item matches a scheme, or a parameter with its value, quoted or not.
var item = text.Pattern(`([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

// Parse lists a response's challenges in order. Several may share a line.
func Parse(header http.Header) (all []Challenge) {
	for _, line := range header.Values(Header) {
		for i, match := range item().FindAllStringSubmatch(asUTF8(line), -1) {
			name, isParam := strings.ToLower(match[1]), match[2] != ""
			if !isParam {
				all = append(all, Challenge{Scheme: name})
				continue
			}
			if i == 0 {
				all = append(all, Challenge{})
			}
			last := &all[len(all)-1]
			last.Params = append(last.Params, Param{name, unescape(match[3]) + match[4]})
		}
	}
	return all
}

// asUTF8 takes a line that is not UTF-8 for Latin-1, in which Node.js writes its headers.
func asUTF8(line string) string {
	if utf8.ValidString(line) {
		return line
	}
	letters := make([]rune, len(line))
	for i := range len(line) {
		letters[i] = rune(line[i])
	}
	return string(letters)
}

// escape matches a run of \uXXXX, in which MPP's servers write what Latin-1 lacks, or any other escaped character.
var escape = text.Pattern(`(?:\\u[0-9a-fA-F]{4})+|\\.`)

func unescape(quoted string) string {
	if !strings.Contains(quoted, `\`) {
		return quoted
	}
	return escape().ReplaceAllStringFunc(quoted, func(escaped string) string {
		if len(escaped) < len(`\u0000`) {
			return escaped[1:]
		}
		var units []uint16
		for _, digits := range strings.Split(escaped, `\u`)[1:] {
			unit, _ := strconv.ParseUint(digits, 16, 16) // the pattern has checked them
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
