package budget

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"x402.example/x402/protocol"
)

// conditions builds a WHERE clause over payments. Values only ever travel as arguments.
type conditions struct {
	where string
	args  []any
}

// add takes a condition with one ? for each argument.
func (c *conditions) add(condition string, args ...any) {
	for _, arg := range args {
		c.args = append(c.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(c.args)), 1)
	}
	if c.where == "" {
		c.where = " WHERE " + condition
	} else {
		c.where += " AND " + condition
	}
}

// scope selects the payments that s covers.
func (c *conditions) scope(s protocol.Scope) {
	switch {
	case s.Server == "":
	case s.Server.IsOrigin():
		c.add(`substr(server || '/', 1, ?) = ?`, utf8.RuneCountInString(string(s.Server))+1, s.Server+"/")
	default:
		// || '' keeps the planner on the index of times, which is the narrower.
		c.add(`server || '' = ?`, s.Server)
	}
	if s.Tool != "" {
		c.add(`tool = ?`, s.Tool)
	}
	if s.Agent != "" {
		c.add(`agent = ?`, s.Agent)
	}
}
