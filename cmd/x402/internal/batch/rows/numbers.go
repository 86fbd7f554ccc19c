package rows

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"x402.example/x402/internal/text"
)

// lookAhead is how many lines are searched for a number that shows which mark the file has for decimals.
const lookAhead = 10_000

var (
	// thousandsOrDecimals matches 1.200, which is 1200 where decimals follow a comma.
	thousandsOrDecimals = text.Pattern(`^[+-]?[1-9]\d{0,2}\.\d{3}$`)
	// These match only what can be read in one way.
	decimalComma = text.Pattern(`^[+-]?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+,\d+)$`)
	decimalPoint = text.Pattern(`^[+-]?(\d+\.(\d{1,2}|\d{4,})|0\.\d+|\d{1,3}(,\d{3})+\.\d+)$`)

	// totalLabels are what spreadsheets and people call a row of sums, folded.
	totalLabels = []string{
		"total", "totals", "grandtotal", "subtotal", "sum", "gesamt", "summe", "gesamtsumme", "zwischensumme",
		"ergebnis", "gesamtergebnis", "totalgénéral", "soustotal", "somme", "totalgeneral", "suma", "totale", "somma",
		"totalecomplessivo", "totaal", "eindtotaal", "totalgeral", "soma", "summa", "totalt", "razem", "celkem", "toplam",
		"итого", "всего", "合計", "総計", "合计", "总计", "합계",
	}
)

// numbers is what a table's rows so far say of its numbers.
type numbers struct {
	// comma is a number that has its decimals after a comma, if there was one, and point says that one had a point.
	comma string
	point bool
	// lookedTo is the last line that has been searched for either.
	lookedTo int
	// sums are those of each column, and subtotals the same since the last row of totals.
	sums, subtotals []sum
}

// sum adds up a column twice: with decimals after a point, and after a comma.
type sum [2]float64

var (
	asPoint = strings.NewReplacer(",", "", " ", "", "\u00a0", "", "'", "")
	asComma = strings.NewReplacer(".", "", ",", ".", " ", "", "\u00a0", "", "'", "")
)

// readings gives a cell's value both ways, or zero where it is no number.
func readings(cell string) (values sum) {
	cell = strings.Trim(cell, "$€£¥% ")
	if cell == "" || len(cell) > 30 || !strings.ContainsRune("+-0123456789", rune(cell[0])) {
		return values
	}
	for i, spelling := range []*strings.Replacer{asPoint, asComma} {
		value, err := strconv.ParseFloat(spelling.Replace(cell), 64)
		if err == nil && !math.IsInf(value, 0) {
			values[i] = value
		}
	}
	return values
}

func (s sum) matches(cell string) bool {
	for i, value := range readings(cell) {
		if value != 0 && math.Abs(value-s[i]) < 0.0051 { // a total is often shown rounded to cents
			return true
		}
	}
	return false
}

func (n *numbers) add(cells []string) {
	if n.sums == nil {
		n.sums, n.subtotals = make([]sum, len(cells)), make([]sum, len(cells))
	}
	for column, cell := range cells {
		for i, value := range readings(cell) {
			n.sums[column][i] += value
			n.subtotals[column][i] += value
		}
	}
	n.noteMarks(cells)
}

func (n *numbers) noteMarks(cells []string) {
	for _, cell := range cells {
		if n.comma == "" && strings.Contains(cell, ",") && decimalComma().MatchString(cell) {
			n.comma = cell
		}
		if !n.point && strings.Contains(cell, ".") && decimalPoint().MatchString(cell) {
			n.point = true
		}
	}
}

// isTotal reports whether a row is labelled as the sum of those above, and has their sum or is the last and bare.
func (t *table) isTotal(cells []string) bool {
	label := cmp.Or(cells...)
	if len(cells) < 2 || len(label) > 40 || !slices.Contains(totalLabels, fold(strings.TrimSuffix(label, ":"))) {
		return false
	}
	n := &t.numbers
	for column := range n.sums {
		if n.sums[column].matches(cells[column]) || n.subtotals[column].matches(cells[column]) {
			clear(n.subtotals)
			return true
		}
	}
	return strings.Join(cells, "") == label && t.isAtEnd()
}

func (t *table) isAtEnd() bool {
	next, more := t.lines.nextFilled()
	if more {
		t.lines.unread(next)
	}
	return strings.Trim(next.text, string(t.delimiter)) == ""
}

// commaNumber gives a number from the file that has its decimals after a comma, or "". It may read ahead for one.
func (t *table) commaNumber(current int) string {
	n := &t.numbers
	if current < n.lookedTo {
		return n.comma
	}
	var ahead []line
	for n.comma == "" && !n.point && len(ahead) < lookAhead {
		l, found := t.lines.next()
		if !found {
			break
		}
		ahead = append(ahead, l)
		cells, _ := parser(strings.NewReader(l.text), t.delimiter).Read() // a line that is no record shows nothing
		n.noteMarks(cells)
	}
	t.lines.unread(ahead...)
	n.lookedTo = current + len(ahead)
	return n.comma
}
