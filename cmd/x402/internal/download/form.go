package download

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

	"x402.example/x402/fault"
	"x402.example/x402/internal/text"
)

// FormField is the value of one -F.
type FormField struct {
	Name    string
	Content BodyPart
	// Filename and Type are empty if the part has none.
	Filename, Type string
}

// fileTypes are those that curl guesses. The system's table would make one command differ between machines.
var fileTypes = map[string]string{
	".gif": "image/gif", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".svg": "image/svg+xml",
	".txt": "text/plain", ".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf", ".xml": "application/xml",
}

// ParseFormField reads NAME=TEXT, NAME=@FILE or NAME=<FILE, each of which ;type= and ;filename= may follow.
func ParseFormField(s string) (FormField, error) {
	name, rest, found := strings.Cut(s, "=")
	if !found || name == "" {
		return FormField{}, fault.Usage.New("a field is NAME=TEXT, NAME=@FILE or NAME=<FILE")
	}
	field := FormField{Name: name}
	upload := strings.HasPrefix(rest, "@")
	if upload || strings.HasPrefix(rest, "<") {
		field.Content.IsFile, rest = true, rest[1:]
	}
	field.Content.Value, rest = cutWord(rest)
	if upload {
		field.Filename = filepath.Base(field.Content.Value)
	}
	if err := field.parseOptions(rest); err != nil {
		return FormField{}, err
	}
	field.Type = cmp.Or(field.Type, typeOf(field.Filename))
	if upload && field.Content.Value != "-" {
		field.Type = cmp.Or(field.Type, typeOf(field.Content.Value), "application/octet-stream")
	}
	return field, nil
}

func typeOf(filename string) string { return fileTypes[strings.ToLower(filepath.Ext(filename))] }

func (f *FormField) parseOptions(options string) error {
	for options != "" {
		name, rest, _ := strings.Cut(options, "=")
		var value string
		value, options = cutWord(rest)
		switch option := strings.ToLower(strings.TrimSpace(name)); {
		case option == "filename":
			f.Filename = value
		case option == "type" && httpguts.ValidHeaderFieldValue(value):
			f.Type = value
		case option == "charset" && f.Type != "" && httpguts.ValidHeaderFieldValue(value):
			f.Type += ";" + name + "=" + value
		default:
			// Going on would send, and pay for, text that has been cut short.
			return fault.Usage.New("in the field %.40q, only type= and filename= may follow a semicolon", f.Name).
				WithHint(`Put text that has a semicolon in double quotes: -F 'name="a;b"'.`)
		}
	}
	return nil
}

var (
	quotedWord = text.Pattern(`(?s)^\s*"((?:[^"\\]|\\.)*)"\s*(?:;|$)`)
	unquote    = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
	// escapeName is how browsers and curl put a name between quotes.
	escapeName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A")
)

// cutWord takes the text up to a semicolon, or a word in double quotes, which may hold one.
func cutWord(s string) (word, rest string) {
	if quoted := quotedWord().FindStringSubmatch(s); quoted != nil {
		return unquote.Replace(quoted[1]), s[len(quoted[0]):]
	}
	word, rest, _ = strings.Cut(s, ";")
	return strings.TrimSpace(word), rest
}

func (f FormField) header() string {
	header := `Content-Disposition: form-data; name="` + escapeName.Replace(f.Name) + `"`
	if f.Filename != "" {
		header += `; filename="` + escapeName.Replace(f.Filename) + `"`
	}
	if f.Type != "" {
		header += "\r\nContent-Type: " + f.Type
	}
	return header + "\r\n\r\n"
}

// addForm adds the fields as multipart/form-data. The boundary is a hash of their contents:
// no content can hold that, and unlike a random one it makes a rerun the same purchase.
func (b *body) addForm(fields []FormField) (boundary string, err error) {
	hash := sha256.New()
	contents := make([]io.Reader, len(fields))
	for i, field := range fields {
		contents[i], err = b.preview(field.Content, hash)
		if err != nil {
			return "", err
		}
	}
	boundary = "x402-" + hex.EncodeToString(hash.Sum(nil)[:16])
	for i, field := range fields {
		b.addText(fmt.Sprintf("--%s\r\n%s", boundary, field.header()))
		b.pieces = append(b.pieces, contents[i])
		b.addText("\r\n")
	}
	b.addText("--" + boundary + "--\r\n")
	return boundary, nil
}

// preview copies a part to w, and gives a reader of the same bytes. Only a pipe's are held in memory.
func (b *body) preview(part BodyPart, w io.Writer) (io.Reader, error) {
	source, err := b.open(part)
	if err != nil {
		return nil, err
	}
	if file, ok := source.(io.Seeker); ok {
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			if _, err := io.Copy(w, source); err != nil {
				return nil, unreadable(part.Value, err)
			}
			_, err = file.Seek(start, io.SeekStart)
			return source, err
		}
	}
	content, err := readAll(io.TeeReader(source, w), part)
	return bytes.NewReader(content), err
}
