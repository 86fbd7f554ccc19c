package main

import (
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// narrowest is the least room into which a table's last column is still wrapped.
const narrowest = 20

// columns is the width of a terminal, and 0 for anything else.
func columns(f *os.File) int {
	width, _, _ := term.GetSize(int(f.Fd()))
	return width
}

// fit breaks the lines of s that are wider than width, between words. Text that follows a gap,
// as the last column of a table does, stays in its column. A width of 0 changes nothing.
func fit(s string, width int) string {
	if width <= 0 {
		return s
	}
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		if ansi.StringWidth(line) > width {
			lines[i] = fitLine(line, width)
		}
	}
	return strings.Join(lines, "\n")
}

func fitLine(line string, width int) string {
	// A command that ends a line is there to be pasted, so it is never broken.
	if strings.HasPrefix(strings.TrimLeft(line, " "), "x402 ") {
		return line
	} else if prose, command, found := strings.Cut(line, ": x402 "); found {
		return fitLine(prose+":", width) + "\n  x402 " + command
	}
	var head string
	if gap := strings.LastIndex(line, "  "); gap >= 0 {
		head = line[:gap+2]
	}
	return head + fitColumn(phrases(line[len(head):]), ansi.StringWidth(head), width)
}

// fitColumn joins the words of a line's last column, which starts at indent, and wraps them if it has room enough.
func fitColumn(words []string, indent, width int) string {
	if width-indent < narrowest {
		return strings.Join(words, " ")
	}
	return strings.Join(pack(words, " ", width-indent), "\n"+strings.Repeat(" ", indent))
}

// phrases splits s into words, and keeps those between backquotes together.
func phrases(s string) []string {
	var parts []string
	start, quoted := 0, false
	for i, r := range s {
		if quoted = quoted != (r == '`'); r == ' ' && !quoted {
			parts, start = append(parts, s[start:i]), i+1
		}
	}
	return append(parts, s[start:])
}

// pack joins parts into as few rows of this width as it can. A part that is wider gets a row to itself.
func pack(parts []string, separator string, width int) (rows []string) {
	used, gap := 0, ansi.StringWidth(separator)
	for _, part := range parts {
		size := ansi.StringWidth(part)
		if used += gap + size; len(rows) == 0 || used > width {
			rows, used = append(rows, part), size
		} else {
			rows[len(rows)-1] += separator + part
		}
	}
	return rows
}

// oneLine joins parts into one line, padded so that a terminal of this width wraps it between parts and not within one.
func oneLine(parts []string, separator string, width int) string {
	if width <= 0 {
		return strings.Join(parts, separator)
	}
	rows := pack(parts, separator, width-1)
	for i := range len(rows) - 1 {
		rows[i] += strings.Repeat(" ", width-ansi.StringWidth(rows[i])%width)
	}
	return strings.Join(rows, "")
}
