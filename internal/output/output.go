// Package output prints a tool's result, and saves the files in it.
package output

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

// Printer says where a result goes.
type Printer struct {
	// Stdout gets the text, with a final newline. Stderr gets a line about each file.
	Stdout, Stderr io.Writer
	// Terminal says that Stdout is one, so control characters are spelled out.
	Terminal bool
	// Path is a file or folder for content other than text, or for the text if there is no other.
	// "-" is Stdout, which then gets those bytes alone.
	Path string
	// Rescue is the command that would save content for which there is no Path.
	Rescue string
}

// file is content other than text.
type file struct {
	kind, mimeType string
	data           []byte
}

// Print writes a result's text, else its structured content, and saves the rest.
func (p Printer) Print(result json.RawMessage) error {
	texts, files := split(result, p.Path != "")
	if p.Path != "" && len(files) == 0 {
		texts, files = nil, []file{{"text", "text/plain", []byte(strings.Join(texts, "\n"))}}
	}
	words, safe := p.Stdout, p.Terminal
	if p.Path == "-" {
		words, safe = p.Stderr, true
	}
	return errors.Join(write(words, texts, safe), p.save(files))
}

func write(w io.Writer, texts []string, safe bool) error {
	for _, said := range texts {
		if safe {
			said = text.Block(said)
		}
		_, err := io.WriteString(w, said)
		if err == nil && said != "" && !strings.HasSuffix(said, "\n") {
			_, err = io.WriteString(w, "\n")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// split sorts a result's content. An embedded text is a file only if there is somewhere to save it.
func split(result json.RawMessage, saving bool) (texts []string, files []file) {
	root := gjson.Parse(unsafe.String(unsafe.SliceData(result), len(result))) // nothing changes it, and it may be 64 MiB
	for _, item := range root.Get("content").Array() {
		kind, holder, payload := item.Get("type").Str, item, "data"
		if kind == "resource" {
			holder, payload = item.Get("resource"), "blob"
		}
		said := holder.Get("text")
		switch {
		case said.Type == gjson.String && kind == "resource" && saving:
			files = append(files, file{kind, cmp.Or(holder.Get("mimeType").Str, "text/plain"), []byte(said.Str)})
		case said.Type == gjson.String:
			texts = append(texts, said.Str)
		case kind == "resource_link":
			texts = append(texts, item.Get("uri").Str)
		default:
			files = append(files, decode(kind, holder.Get("mimeType").Str, holder.Get(payload).Str, item))
		}
	}
	if len(texts) > 0 {
		return texts, files
	}
	if structured := root.Get("structuredContent"); structured.Type != gjson.Null {
		texts = []string{structured.Raw}
	} else if len(files) == 0 && !root.Get("content").IsArray() && len(result) > 0 {
		texts = []string{string(bytes.TrimSpace(result))} // not a shape that we know, but it may have been paid for
	}
	return texts, files
}

// decode keeps as JSON an item that it cannot read.
func decode(kind, mimeType, encoded string, item gjson.Result) file {
	if strings.HasPrefix(encoded, "data:") {
		_, encoded, _ = strings.Cut(encoded, ",")
	}
	if data, err := protocol.DecodeBase64(encoded); err == nil && encoded != "" {
		return file{kind, mimeType, data}
	}
	return file{cmp.Or(kind, "content"), "application/json", []byte(item.Raw)}
}

func (f file) String() string {
	return fmt.Sprintf("%s (%s, %d bytes)", text.Short(f.kind, 20), text.Short(cmp.Or(f.mimeType, "no type"), 60), len(f.data))
}
