package ingest

import (
	"bytes"
	"math"
)

// This file notices numbers that people write in ways that would silently give other values.

func errGrouped(number []byte) error {
	return invalidf("%s may be one number or several; write numbers with a decimal point and no thousands separator, "+
		"and put a comma and a space between them", quote(number))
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
