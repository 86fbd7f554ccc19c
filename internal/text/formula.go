package text

import (
	"strings"
)

const formulaSigns = "=+-@＝＋－＠"

var (
	plainNumber = Pattern(`^-?\d+(\.\d+)?([eE][+-]?\d+)?$`)
	// A spreadsheet that splits on another mark than the file's would start a cell after one.
	afterSemicolon = Pattern(`;([ "]*[-=+@＝＋－＠])`)
	// After a tab or a line break a sign is mostly a bullet, so it takes a call or a link to count as a formula.
	afterBreak = Pattern(`([\t\n])([ "]*(?:[=＝]|[-+@＋－＠][^\t\n]*[(|!]))`)
)

// NoFormula puts an apostrophe before whatever a spreadsheet would run. A negative number stays one.
func NoFormula(cell string) string {
	if !strings.ContainsAny(cell, formulaSigns) || plainNumber().MatchString(cell) {
		return cell
	}
	if strings.IndexAny(strings.TrimLeft(cell, " \"\t\r\n"), formulaSigns) == 0 {
		cell = "'" + cell
	}
	cell = afterSemicolon().ReplaceAllString(cell, ";'$1")
	return afterBreak().ReplaceAllString(cell, "$1'$2")
}
