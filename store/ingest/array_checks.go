package ingest

import (
	"bytes"
	"math"
	"regexp"
	"strings"
)

// This file notices numbers that people write in ways that would silently give other values.

func errGrouped(number []byte) error {
	return invalidf("%s may be one number or several; write numbers with a decimal point and no thousands separator, "+
		"and put a comma and a space between them", quote(number))
}

// checkGroups refuses a number a line where the mark, a comma or a space, seems to be part
// of it: between thousands or, if fractions are possible, before the decimals.
func checkGroups(head []byte, mark byte, fractions bool) error {
	const enoughLines = 10
	head = head[:min(len(head), peekSize)]
	if len(head) == peekSize {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
	}
	if bytes.IndexByte(head, mark) < 0 {
		return nil
	}
	groupedLine := regexp.MustCompile(`^"?[-+]?(\d{1,3})(?:` + string(mark) + `\d{3})*(?:\.\d+)?"?$`)
	decimalLine := regexp.MustCompile(`^"?[-+]?\d+(?:,\d+)?"?$`)
	var example []byte
	var lines, at int
	grouped, decimal := true, fractions
	var zeroGroup, shortFirst, unmarked bool
	for i, line := range bytes.Split(head, newline) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		match := groupedLine.FindSubmatch(line)
		grouped, decimal = grouped && match != nil, decimal && decimalLine.Match(line)
		if !grouped && !decimal {
			return nil
		}
		if lines++; bytes.IndexByte(line, mark) < 0 {
			unmarked = true
			continue
		}
		if example == nil {
			example, at = line, i+1
		}
		if grouped && line[0] != '0' {
			zeroGroup, shortFirst = zeroGroup || bytes.Contains(line, []byte{mark, '0'}), shortFirst || len(match[1]) < 3
		}
	}
	if example != nil && (zeroGroup || decimal && lines > 1 || shortFirst && (unmarked || lines >= enoughLines)) {
		return afterLines(errGrouped(example), at)
	}
	return nil
}

// checkGroup refuses the three digits that end text if they seem to go with those before them:
// they are padded with zeros and those are not, or a space parts them in a list that has commas.
func (s *numberScanner) checkGroup(text []byte) error {
	mark := len(text) - 4
	if mark < 1 || text[mark] != ' ' && text[mark] != ',' {
		return nil
	}
	start := len(bytes.TrimRight(text[:mark], "0123456789"))
	if start == mark || text[start] == '0' || start > 0 && !endsNumber[text[start-1]] && text[start-1] != '-' {
		return nil
	}
	if digits := mark - start; digits < 3 || digits == 3 && text[mark] == ' ' && s.separator != 0 {
		return errGrouped(text[start:])
	}
	return nil
}

// A pointCheck notices text in which every point could part thousands, as in 12.000.
type pointCheck struct {
	example string // the first such number that ends in 0, which shortest spellings never do
	at      int    // its line or record
	decimal bool   // some point can only be a decimal one
	whole   bool   // some number has no point
}

func (c *pointCheck) add(text []byte, at int) {
	if c.decimal {
		return
	}
	before, after, hasPoint := strings.Cut(strings.Trim(view(text), `"+- `), ".")
	switch {
	case !hasPoint:
		c.whole = c.whole || isInteger([]byte(before))
	case len(after) != 3 || len(before) < 1 || len(before) > 3 || before[0] == '0' || !isInteger([]byte(after)):
		c.decimal = true
	case c.example == "" && after[2] == '0':
		c.example, c.at = string(text), at
	}
}

// check lets fractions pass if all have three decimals, as a program prints them.
func (c *pointCheck) check(fractions bool) error {
	if c.example == "" || c.decimal || fractions && !c.whole {
		return nil
	}
	return invalidf("the point in %s may mark decimals or thousands; write numbers with no thousands separator, "+
		"and whole numbers with no point", quote(c.example))
}

// A totalCheck notices a column that ends with its own sum, as one from a spreadsheet often does.
type totalCheck struct {
	before, last float64
	nonzero      int
}

func (c *totalCheck) add(v float64) {
	if c.before, c.last = c.before+c.last, 0; v != 0 && !math.IsNaN(v) {
		c.last, c.nonzero = v, c.nonzero+1
	}
}

func (c *totalCheck) found() bool {
	const enoughValues, rounding = 4, 1e-9
	return c.nonzero >= enoughValues && math.Abs(c.before-c.last) < rounding*math.Abs(c.last)
}
