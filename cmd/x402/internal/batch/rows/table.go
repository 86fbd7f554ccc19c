package rows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"x402.example/x402/cmd/x402/internal/args"
	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
)

const (
	// headerWithin is how many filled lines may be titles and notes above the header.
	headerWithin = 20
	// oneColumn is a delimiter that no text holds, so that each line is one cell.
	oneColumn = '\x1f'
)

// table is a CSV file whose header has been read.
type table struct {
	lines                   *lines
	layout                  Layout
	schema                  *args.Schema
	delimiter               rune
	header, untrimmedHeader []string
	numbers                 numbers
	// columns gives the index of each argument's column.
	columns map[string]int
}

// findTable takes for the header the first line that names the tool's arguments, with whichever
// delimiter makes it name the most. If it meets a JSON object first, it puts every line back and returns nil.
func findTable(ls *lines, layout Layout) (*table, error) {
	mapped := layout.Columns
	var above []line
	var closest *table
	for range headerWithin {
		first, found := ls.nextFilled()
		if !found {
			break
		}
		above = append(above, first)
		if strings.HasPrefix(first.text, "{") && json.Valid([]byte(first.text)) {
			ls.unread(above...)
			return nil, nil
		}
		t, span := bestReading(ls, first, layout)
		if len(t.columns) > 0 && t.missing(mapped) == "" {
			for range span - 1 {
				ls.next()
			}
			return t, t.ambiguity(mapped)
		}
		if closest == nil || t.better(closest) {
			closest = t
		}
	}
	if err := ls.err(); err != nil {
		return nil, err
	}
	problem := "no column is named after an argument of the tool"
	if missing := closest.missing(mapped); missing != "" {
		problem = fmt.Sprintf("there is no column %q", missing)
	}
	header := strings.Join(closest.header, " | ")
	return nil, fault.Usage.New("%s; the line most like a header has %.200q", problem, header).
		WithHint("Name the columns in a header row, or say which is which with --map ARGUMENT=COLUMN.")
}

// bestReading tries a line as the header with each delimiter. It takes no line, and says how many the header spans.
func bestReading(ls *lines, first line, layout Layout) (best *table, span int) {
	schema, mapped := layout.Schemas.Fresh(), layout.Columns
	for _, delimiter := range []rune{oneColumn, ',', ';', '\t', '|'} {
		header, taken, _ := record(ls, first, delimiter)
		ls.unread(taken[1:]...)
		t := &table{lines: ls, layout: layout, schema: schema, delimiter: delimiter, columns: map[string]int{}}
		t.header, t.untrimmedHeader = header, untrimmed(header, taken, delimiter)
		for name, column := range t.wanted(mapped) {
			if found := t.find(column); len(found) > 0 {
				t.columns[name] = found[0]
			}
		}
		if best == nil || t.better(best) {
			best, span = t, len(taken)
		}
	}
	return best, span
}

func (t *table) better(other *table) bool {
	if len(t.columns) != len(other.columns) {
		return len(t.columns) > len(other.columns)
	}
	return len(t.header) > len(other.header)
}

// wanted maps each argument to the column that would give it. A tool that declares none takes every column as it is.
func (t *table) wanted(mapped map[string]string) map[string]string {
	wanted := map[string]string{}
	for _, p := range t.schema.Params() {
		wanted[p.Name] = p.Name
	}
	if len(wanted)+len(mapped) == 0 && !strings.HasPrefix(strings.Join(t.header, ""), "sep=") {
		for _, column := range t.header {
			wanted[column] = column
		}
	}
	for _, column := range mapped {
		maps.DeleteFunc(wanted, func(name, _ string) bool { return fold(name) == fold(column) })
	}
	maps.Copy(wanted, mapped)
	maps.DeleteFunc(wanted, func(name, _ string) bool { return t.layout.Fixed[name] != nil })
	delete(wanted, "")
	return wanted
}

// find gives the columns with exactly this name or, failing that, with one like it.
func (t *table) find(name string) []int {
	var exact, like []int
	for i, column := range t.header {
		if column == name {
			exact = append(exact, i)
		} else if fold(column) == fold(name) && fold(name) != "" {
			like = append(like, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return like
}

// fold makes "Max Results", max_results and maxResults the same.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// missing names a column that the table must have and lacks.
func (t *table) missing(mapped map[string]string) string {
	needed := slices.Sorted(maps.Keys(mapped))
	for _, p := range t.schema.Params() {
		if p.MustBeGiven() && t.layout.Fixed[p.Name] == nil {
			needed = append(needed, p.Name)
		}
	}
	for _, name := range needed {
		if _, found := t.columns[name]; !found {
			return cmp.Or(mapped[name], name)
		}
	}
	return ""
}

func (t *table) ambiguity(mapped map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(t.columns)) {
		if found := t.find(cmp.Or(mapped[name], name)); len(found) > 1 {
			return fault.Usage.New("columns %d and %d could both be the argument %q", found[0]+1, found[1]+1, name).
				WithHint("Rename one of them.")
		}
	}
	return nil
}

func (t *table) ignored() (names []string) {
	used := slices.Collect(maps.Values(t.columns))
	for i, name := range t.header {
		if name != "" && !slices.Contains(used, i) {
			names = append(names, name)
		}
	}
	return names
}

func (t *table) row() (Row, bool) {
	for {
		first, found := t.lines.nextFilled()
		if !found {
			return Row{}, false
		}
		cells, taken, err := record(t.lines, first, t.delimiter)
		if err != nil {
			row := first.bad(err.Error())
			row.Cells = []string{strings.ToValidUTF8(first.text, "\ufffd")}
			return row, true
		}
		blank := strings.TrimSpace(strings.Join(cells, "")) == ""
		repeatsHeader := len(cells) > 1 && slices.Equal(cells, t.header) // as in files that were joined end to end
		if blank || repeatsHeader {
			continue
		}
		row := t.read(first, cells)
		row.Cells = t.fitted(untrimmed(cells, taken, t.delimiter))
		return row, true
	}
}

func (t *table) read(first line, cells []string) Row {
	if problem := t.checkCells(cells); problem != "" {
		return first.bad(problem)
	}
	cells = t.fitted(cells)
	if t.isTotal(cells) {
		return first.bad("it looks like a spreadsheet's row of totals; if it is data, move it to the top")
	}
	t.numbers.add(cells)
	return t.typed(first.number, cells)
}

// fitted gives as many cells as the header has. The last takes in any more.
func (t *table) fitted(cells []string) []string {
	fitted := make([]string, len(t.header))
	copy(fitted, cells)
	last := len(fitted) - 1
	if len(cells) > len(fitted) && strings.TrimSpace(strings.Join(cells[last+1:], "")) != "" {
		fitted[last] = strings.Join(cells[last:], string(t.delimiter))
	}
	for i, cell := range fitted {
		fitted[i] = strings.ToValidUTF8(cell, "\ufffd")
	}
	return fitted
}

// checkCells says why a row's cells cannot be used, or gives "".
func (t *table) checkCells(cells []string) string {
	if !utf8.ValidString(strings.Join(cells, "\n")) {
		return errNotUTF8
	}
	if len(cells) > len(t.header) && strings.Join(cells[len(t.header):], "") != "" {
		return fmt.Sprintf("it has %d cells and the header has %d; put quotes round a cell that holds %q",
			len(cells), len(t.header), t.delimiter)
	}
	return ""
}

// typed leaves out a tool's argument whose cell is empty.
func (t *table) typed(number int, cells []string) Row {
	input, arguments := map[string]string{}, map[string]json.RawMessage{}
	for i, name := range t.header {
		if name != "" {
			input[name] = cells[i]
		}
	}
	row := Row{Line: number, Input: rawjson.Encode(input)}
	for name, i := range t.columns {
		if cells[i] == "" && t.layout.Check == nil {
			continue
		}
		value := t.schema.Typed(name, cells[i])
		isText := strings.Contains(string(value), `"`)
		if !isText && thousandsOrDecimals().MatchString(cells[i]) && t.commaNumber(number) != "" {
			row.Err = t.doubt(i, cells[i])
			return row
		}
		arguments[name] = value
	}
	maps.Copy(arguments, t.layout.Fixed)
	row.Arguments = rawjson.Encode(arguments)
	return row
}

func (t *table) doubt(column int, cell string) error {
	whole := strings.Replace(cell, ".", "", 1)
	decimal := strings.Replace(cell, ".", ",", 1) + "0" // three decimals would be in doubt again
	const format = "%s in column %q may be thousands or decimals, as the file also has %s; write %s or %s"
	return fault.InvalidArguments.New(format, cell, t.header[column], t.numbers.comma, whole, decimal)
}
