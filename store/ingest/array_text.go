package ingest

import (
	"bytes"
	"cmp"
	"regexp"
	"unicode"
)

// maxNumberSize bounds the spelling of one number. A float64 written in full has 1,077 bytes.
const maxNumberSize = 4096

var (
	numberStart = regexp.MustCompile(`(?i)^(?:# .*\n)*[\s\[",;]*(?:[-+]?(?:\.?\d[-+.\de]*|inf|infinity)|\?|na|#?n/a|<na>|nan|null|none|true|false)(?:[\s\]",;]|$)`)
)

// listsNumbers reports whether text that starts with head is bare numbers, and not records with fields.
func (r *reader) listsNumbers(head []byte) bool {
	switch {
	case r.opts.Format != "":
		return r.opts.Format == Lines
	case r.format == "":
		return textFormat(head, r.opts) == Lines
	}
	return textFormat(head, r.opts) == Lines && numberStart.Match(head[:min(len(head), peekSize)])
}

// A numberScanner reads numbers that are separated by white space, commas or semicolons.
// It passes over lines that start with "# ", as NumPy writes its headers.
type numberScanner struct {
	sink      *arraySink
	line      int
	tabs      bool // are separators, as in a .tsv file, and not white space
	separator byte // the first one met
	// awaited is set at the start of a line and after a separator, where another separator means an empty field.
	awaited bool
	// leading counts the empty fields before a line's first value. A line with no value has none.
	leading   int
	valueLine int // of the latest value
	inComment bool

	// A separator that ends a line means nothing in a wrapped list, and an empty field in a table.
	separatorLine int  // of the latest separator
	closed        bool // a bracket has ended the latest value's list
	rowEnded      bool // the latest value ended a line of several
	isTable       bool // another value followed such a one
	openLine      int  // the first line that ended in a separator
}

var endsNumber = [256]bool{' ': true, '\t': true, '\r': true, '\n': true, '\f': true, '\v': true, ',': true, ';': true, '[': true, ']': true}

// readNumbers holds a block of t at a time, however long its lines.
func (r *reader) readNumbers(t *text, sink *arraySink) error {
	if err := cmp.Or(checkGroups(t.pending, ',', sink.binned != nil), checkGroups(t.pending, ' ', false)); err != nil {
		return err
	}
	s := numberScanner{sink: sink, line: 1, awaited: true, tabs: r.format == TSV}
	for {
		whole := len(t.pending)
		for !t.atEOF && whole > 0 && !endsNumber[t.pending[whole-1]] {
			whole--
		}
		if len(t.pending)-whole > maxNumberSize {
			whole = len(t.pending) // no number, as the scan will say
		}
		if err := s.scan(t.pending[:whole]); err != nil {
			return afterLines(err, s.line)
		}
		if t.atEOF {
			s.endLine()
		}
		if s.isTable && s.openLine > 0 {
			return afterLines(invalidf("this line ends with a separator and others do not; remove it, or write NA for a missing value"), s.openLine)
		}
		if t.atEOF {
			return nil
		}
		t.pending = append(t.pending[:0], t.pending[whole:]...)
		if err := t.fill(); err != nil {
			return err
		}
		r.report()
	}
}

func (s *numberScanner) scan(text []byte) (err error) {
	const safeDigits = 18
	for i := 0; i < len(text) && err == nil; {
		c := text[i]
		if c == '#' && s.valueLine != s.line && i+1 < len(text) && isSpace(text[i+1]) {
			s.inComment = true
		}
		if s.inComment && c != '\n' {
			i++
			continue
		}
		if endsNumber[c] {
			switch i++; {
			case c == '\n':
				s.endLine()
			case c == ',', c == ';', c == '\t' && s.tabs:
				err = s.separate(c)
			case c == ']':
				s.awaited, s.closed = false, true
			}
			continue
		}
		for ; s.leading > 0; s.leading-- {
			if err := s.sink.addText(nil); err != nil {
				return err
			}
		}
		start, v := i, int64(0)
		for ; i < len(text) && text[i]-'0' <= 9; i++ {
			v = v*10 + int64(text[i]-'0')
		}
		if i-start == 3 && (text[start] == '0' || s.separator != 0 && start > 0 && text[start-1] == ' ') {
			if err := s.checkGroup(text[:i]); err != nil {
				return err
			}
		}
		if i-start <= safeDigits && (i == len(text) || endsNumber[text[i]]) {
			err = s.sink.addInt(v)
		} else {
			for i < len(text) && !endsNumber[text[i]] {
				i++
			}
			err = s.addText(text[start:i])
		}
		s.valueLine, s.awaited, s.closed, s.isTable = s.line, false, false, s.isTable || s.rowEnded
	}
	return err
}

func (s *numberScanner) endLine() {
	if s.valueLine == s.line {
		s.rowEnded = !s.awaited && !s.closed && s.separatorLine == s.line
		if s.awaited && s.openLine == 0 {
			s.openLine = s.line
		}
	}
	s.line, s.leading, s.inComment, s.awaited = s.line+1, 0, false, s.awaited || !s.closed
}

func (s *numberScanner) addText(text []byte) error {
	if len(text) > maxNumberSize {
		return invalidf("%s is too long to be a number", quote(text))
	}
	err := s.sink.addText(text)
	if err != nil && s.valueLine == 0 && bytes.ContainsFunc(text, unicode.IsLetter) && !numberStart.Match(text) {
		return invalidf("%w; if it is a header, name the column with --column", err)
	}
	return err
}

func (s *numberScanner) separate(c byte) error {
	if s.separator != 0 && c != s.separator {
		return invalidf("there are both %q and %q; write numbers with a decimal point, and one kind of separator", s.separator, c)
	}
	empty := s.awaited
	s.separator, s.separatorLine, s.awaited = c, s.line, true
	switch {
	case empty && s.valueLine == s.line:
		return s.sink.addText(nil)
	case empty:
		s.leading++
	}
	return nil
}
