package ingest

import (
	"bytes"
	"slices"
)

// This file splits CSV rows without copying or allocating. It reads what
// encoding/csv reads, and also the bare quotes and padded fields of files that
// were typed or printed, where that package would refuse or merge rows.

// A dialect is the way that one file writes its rows.
type dialect struct {
	separator byte
	spaced    bool // spaces follow the separator, and are no part of the field
	noQuotes  bool
}

// storedDialect is that of a stored row.
var storedDialect = dialect{separator: ','}

// A row is one scanned record.
type row struct {
	fields [][]byte
	size   int // in the text, with its line end; 0 if more text is needed
	lines  int
	// stored is the row's text, if that is already the form in which rows are stored.
	stored []byte
	// plain says that no field needs quotes when it is stored.
	plain bool
	// bareQuote says that a quote stands where no CSV writer would put it.
	bareQuote bool
}

func (r *row) isEmpty() bool {
	return !slices.ContainsFunc(r.fields, func(field []byte) bool { return !isBlank(field) })
}

// scan reads the row at the start of text.
func (d dialect) scan(r *row, text []byte, atEOF bool, a *arena) error {
	start, end, next := lineAt(text, 0)
	*r = row{fields: r.fields[:0], lines: 1}
	if !atEOF && (next == 0 || text[next-1] != '\n') {
		return nil
	}
	line := text[start:end]
	firstQuote, hasCR := bytes.IndexByte(line, '"'), bytes.IndexByte(line, '\r') >= 0
	if d.noQuotes || firstQuote < 0 {
		r.plain = firstQuote < 0 && !hasCR && (d.separator == ',' || bytes.IndexByte(line, ',') < 0)
		if r.plain && d == storedDialect {
			r.stored = line
		}
		r.size = next
		return d.split(r, line)
	}
	for at, stored := start, d == storedDialect && !hasCR; ; at++ {
		if len(r.fields) == maxColumns {
			return tooManyColumns()
		}
		var field []byte
		if open := d.skipPadding(text[:end], at); open < end && text[open] == '"' {
			closing, escaped := closingQuote(text, open+1)
			if closing < 0 && atEOF {
				return invalidf("a quote opens field %d and is never closed", len(r.fields)+1)
			}
			field = text[open+1 : max(closing, open+1)]
			if closing >= end {
				r.lines += bytes.Count(field, newline)
				_, end, next = lineAt(text, closing)
				stored = stored && bytes.IndexByte(text[open:end], '\r') < 0
			}
			if closing < 0 || !atEOF && text[next-1] != '\n' {
				return nil
			}
			stored = stored && open == at && (escaped || needsQuotes(field))
			if escaped || r.lines > 1 {
				field = a.keep(appendUnescaped(*a, field))
			}
			at = d.skipPadding(text[:end], closing+1)
			if at < end && text[at] != d.separator {
				return invalidf("text follows the closing quote of field %d; write a quote inside quotes twice, "+
					"or give --no-quotes if quotes are ordinary characters", len(r.fields)+1)
			}
			stored = stored && at == closing+1
		} else {
			if d.spaced {
				at = open
			}
			field = text[at:end]
			if i := bytes.IndexByte(field, d.separator); i >= 0 {
				field = field[:i]
			}
			at += len(field)
			if at > start+firstQuote && bytes.IndexByte(field, '"') >= 0 {
				r.bareQuote, stored = true, false
			}
		}
		r.fields = append(r.fields, field)
		if at >= end {
			r.size = next
			if stored {
				r.stored = text[start:end]
			}
			return nil
		}
	}
}

// split reads a line in which quotes mean nothing.
func (d dialect) split(r *row, line []byte) error {
	for len(r.fields) < maxColumns {
		if d.spaced {
			line = line[d.skipPadding(line, 0):]
		}
		i := bytes.IndexByte(line, d.separator)
		if i < 0 {
			r.fields = append(r.fields, line)
			return nil
		}
		r.fields, line = append(r.fields, line[:i]), line[i+1:]
	}
	return tooManyColumns()
}

func tooManyColumns() error {
	return invalidf("the row has more than the limit of %d fields", maxColumns)
}

func (d dialect) skipPadding(line []byte, i int) int {
	for i < len(line) && line[i] == ' ' && d.separator != ' ' {
		i++
	}
	return i
}

// closingQuote returns the index of the first quote in text[i:] that is not
// doubled, or -1, and whether doubled ones come before it.
func closingQuote(text []byte, i int) (at int, escaped bool) {
	for {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return -1, escaped
		}
		i += n
		if i+1 == len(text) || text[i+1] != '"' {
			return i, escaped
		}
		i, escaped = i+2, true
	}
}

// appendUnescaped appends a quoted field's text, with "" as " and CRLF as LF.
func appendUnescaped(dst, field []byte) []byte {
	for {
		line, rest, more := bytes.Cut(field, newline)
		if more {
			line = bytes.TrimRight(line, "\r")
		}
		for i := bytes.IndexByte(line, '"'); i >= 0; i = bytes.IndexByte(line, '"') {
			dst, line = append(dst, line[:i+1]...), line[i+2:]
		}
		dst = append(dst, line...)
		if !more {
			return dst
		}
		dst, field = append(dst, '\n'), rest
	}
}

func needsQuotes(field []byte) bool {
	return bytes.IndexByte(field, ',') >= 0 || bytes.IndexByte(field, '"') >= 0 ||
		bytes.IndexByte(field, '\n') >= 0 || bytes.IndexByte(field, '\r') >= 0
}

// appendRow appends fields as a stored row: commas between them, and quotes only
// where they are needed. Equal fields thus give equal bytes. plain promises that none are.
func appendRow(dst []byte, fields [][]byte, plain bool) []byte {
	for i, field := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		if plain || !needsQuotes(field) {
			dst = append(dst, field...)
			continue
		}
		dst = append(dst, '"')
		for part := range bytes.SplitAfterSeq(field, []byte{'"'}) {
			dst = append(dst, part...)
			if bytes.HasSuffix(part, []byte{'"'}) {
				dst = append(dst, '"')
			}
		}
		dst = append(dst, '"')
	}
	return dst
}

// Fields appends to dst the fields of a record that came from a CSV or TSV file.
// They are in the order of the schema's Columns, and may share memory with data.
func Fields(dst [][]byte, data []byte) ([][]byte, error) {
	r := row{fields: dst[len(dst):]}
	var unescaped arena
	if err := storedDialect.scan(&r, data, true, &unescaped); err != nil {
		return dst, err
	}
	if r.size < len(data) {
		return dst, invalidf("the record is not one CSV row")
	}
	return append(dst, r.fields...), nil
}
