package ingest

import (
	"bytes"
	"math"
	"regexp"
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
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		}
		match := groupedLine.FindSubmatch(line)
		grouped, decimal = grouped && match != nil, decimal && decimalLine.Match(line)
		if !grouped && !decimal {
			return nil
		}
		lines++
		if bytes.IndexByte(line, mark) < 0 {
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

// A totalCheck notices a column that ends with its own sum, as one from a spreadsheet often does.
type totalCheck struct {
	before, last float64
	nonzero      int
}

func (c *totalCheck) add(v float64) {
	c.before, c.last = c.before+c.last, 0
	if v != 0 && !math.IsNaN(v) {
		c.last, c.nonzero = v, c.nonzero+1
	}
}

func (c *totalCheck) found() bool {
	const enoughValues, rounding = 4, 1e-9
	return c.nonzero >= enoughValues && math.Abs(c.before-c.last) < rounding*math.Abs(c.last)
}
