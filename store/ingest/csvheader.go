package ingest

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A preview is the first rows of a file, as one dialect reads them.
type preview struct {
	dialect dialect
	rows    []previewRow // those that are not empty
	width   int          // the commonest number of fields
	agree   int          // how many rows have it
	filled  int          // the median number of cells that hold something
	// err is what stopped the reading early.
	err       error
	bareQuote bool
}

type previewRow struct {
	cells      []string
	start, end int // in the text
	line       int
	beforeGap  bool // an empty row follows
}

func (r previewRow) filled() (n int) {
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}

func newPreview(t *text, d dialect) preview {
	const most = 2000
	p := preview{dialect: d}
	widths := map[int]int{}
	var r row
	for at, line := 0, t.lines+1; at < min(len(t.pending), blockSize) && len(p.rows) < most; {
		if err := d.scan(&r, t.pending[at:], t.atEOF, new(arena)); err != nil || r.size == 0 {
			p.err = afterLines(err, line)
			break
		}
		p.bareQuote = p.bareQuote || r.bareQuote
		if !r.isEmpty() {
			cells := make([]string, len(r.fields))
			for i, field := range r.fields {
				cells[i] = view(field)
			}
			p.rows = append(p.rows, previewRow{cells: cells, start: at, end: at + r.size, line: line})
			widths[len(cells)]++
			if widths[len(cells)] > p.agree || widths[len(cells)] == p.agree && len(cells) > p.width {
				p.width, p.agree = len(cells), widths[len(cells)]
			}
		} else if len(p.rows) > 0 {
			p.rows[len(p.rows)-1].beforeGap = true
		}
		at, line = at+r.size, line+r.lines
	}
	if len(p.rows) > 0 {
		filled := make([]int, len(p.rows))
		for i, row := range p.rows {
			filled[i] = row.filled()
		}
		slices.Sort(filled)
		p.filled = filled[len(filled)/2]
	}
	return p
}

// startsWithName reports whether the first row could be the header of a single column.
func (p preview) startsWithName() bool {
	first := p.rows[0]
	return len(first.cells) == 1 && !first.beforeGap && !strings.ContainsAny(strings.TrimSpace(first.cells[0]), " #")
}

// isRagged reports whether many of the rows below the first one of the usual width have another.
func (p preview) isRagged() bool {
	first := slices.IndexFunc(p.rows, func(row previewRow) bool { return len(row.cells) == p.width })
	others := len(p.rows) - first - p.agree
	return others > 1 && 4*others > p.agree
}

var separatorLine = regexp.MustCompile(`^"?sep=([ -~\t])"?\r?\n`)

// findDialect reads the start of the file with each likely separator, and keeps the best.
func (r *reader) findDialect(t *text) preview {
	separators := []byte(",\t;|")
	if r.format == TSV {
		separators = []byte("\t,;|")
	}
	if hint := separatorLine.FindSubmatch(t.pending); hint != nil { // as Excel reads it
		separators = hint[1]
		t.skip(len(hint[0]))
	}
	if r.opts.Separator != 0 {
		separators = []byte{r.opts.Separator}
	}
	for t.lines+1 < r.opts.HeaderLine && bytes.Contains(t.pending, newline) {
		_, _, next := lineAt(t.pending, 0)
		t.skip(next)
	}
	var best preview
	bestScore := -1
	for _, separator := range separators {
		p := newPreview(t, dialect{separator: separator, noQuotes: r.opts.NoQuotes})
		if separator == '\t' && (p.bareQuote || p.err != nil) {
			if plain := newPreview(t, dialect{separator: separator, noQuotes: true}); plain.agree >= p.agree {
				p = plain
			}
		}
		if score := r.score(p); score > bestScore {
			best, bestScore = p, score
		}
	}
	return best
}

// score rates a preview: first by whether its header has the fields that were
// named, then by whether the header fits the rows, then by how regular they are.
func (r *reader) score(p preview) int {
	if len(p.rows) == 0 {
		return 0
	}
	score := 100 * p.agree / len(p.rows)
	if p.err != nil {
		score /= 2
	}
	named := r.namedHeader(p)
	// In one column of text, a separator may be mere punctuation.
	punctuation := p.startsWithName() && (p.isRagged() || r.format == TSV && p.dialect.separator != '\t')
	if p.width > 1 && (named < 0 && !punctuation || named >= 0 && len(p.rows[named].cells) > 1) {
		score += 200
		if len(p.rows[0].cells) == p.width {
			score++
		}
	}
	if named >= 0 || p.width == len(r.opts.Columns) {
		score += 1000
	}
	return score
}

// namedHeader returns the first row that has all the fields that were named, or -1.
func (r *reader) namedHeader(p preview) int {
	const most = 50 // rows above a header
	if !r.opts.namesFields() || r.headerless() {
		return -1
	}
	return slices.IndexFunc(p.rows[:min(len(p.rows), most)], func(row previewRow) bool {
		for _, name := range r.opts.fields() {
			if name != "" && findColumn(row.cells, name) < 0 {
				return false
			}
		}
		return true
	})
}

func (r *reader) headerless() bool { return r.opts.NoHeader || len(r.opts.Columns) > 0 }

// findHeader returns the index of the header among p.rows, below any title.
func (r *reader) findHeader(p preview) (int, error) {
	if r.opts.HeaderLine > 0 {
		return 0, nil
	}
	at := 0
	for at < len(p.rows)-1 && p.isTitle(at) {
		at++
	}
	if at > len(p.rows)/2 && !p.rows[at-1].beforeGap && len(p.rows) > 10 {
		at = 0 // so many titles are the rows of a file with one column
	}
	if named := r.namedHeader(p); named >= 0 && (named <= at || !r.isRowOfData(p, at, named)) {
		return named, nil
	}
	switch line, rest := p.rows[at].line, p.rows[at:]; {
	case len(rest) > 1 && (looksLikeData(rest[0].cells, rest[1].cells) || recursBelow(rest[0].cells, rest[1:]) || resemblesBelow(rest[0].cells, rest[1:])):
		return 0, afterLines(invalidf("this looks like a row of data, not a header; give --no-header or --columns, "+
			"or --header-line %d if it is the header", line), line)
	case len(rest) > 2 && rest[0].beforeGap && !rest[1].beforeGap && looksLikeHeader(rest[1].cells, rest[2].cells):
		return 0, afterLines(invalidf("the header may be this line or line %d; give --header-line", rest[1].line), line)
	}
	return at, nil
}

// isRowOfData reports whether row i only happens to hold the names of the fields, as when
// a class was named in place of its column: rows like it come before it, and it is far down
// or those names come again.
func (r *reader) isRowOfData(p preview, header, i int) bool {
	const mostTitles = 4
	if len(p.rows[header].cells) != len(p.rows[i].cells) || p.rows[i-1].beforeGap || p.rows[header].filled() < p.rows[i].filled() {
		return false
	}
	p.rows = p.rows[i+1:]
	return i-header > mostTitles || r.namedHeader(p) >= 0
}

// isTitle reports whether a row is a title or a remark, were it above the header.
func (p preview) isTitle(i int) bool {
	row := p.rows[i]
	filled := row.filled()
	// A header is as sparse as its rows where a spreadsheet has saved unused columns.
	sparse := filled == 1 || 2*filled <= p.width && (filled < p.filled || row.beforeGap || p.rows[i+1].filled() == p.width)
	switch {
	case p.width == 1:
		// Nothing but a gap sets a title off from a header of one field.
		gap := slices.IndexFunc(p.rows, func(r previewRow) bool { return r.beforeGap })
		return i <= gap && gap < 3 && gap+2 < len(p.rows) && !p.rows[gap+1].beforeGap && strings.Contains(p.rows[0].cells[0], " ")
	case len(row.cells) != p.width:
		return sparse || row.beforeGap || strings.HasPrefix(row.cells[0], "#")
	}
	// A spreadsheet pads a title with empty cells.
	return strings.TrimSpace(row.cells[0]) != "" && strings.TrimSpace(row.cells[len(row.cells)-1]) == "" &&
		sparse && slices.ContainsFunc(p.rows[i+1:min(i+6, len(p.rows))], func(r previewRow) bool {
		return r.filled() > filled
	})
}

// isSpaced reports whether a space follows the separators: all those of the first
// row, or, as when a header was added by hand, nearly all those of a wide table.
func isSpaced(rows []previewRow, text []byte, separator byte) bool {
	spaced := func(rows []previewRow) (spaces, fields int) {
		for _, row := range rows {
			quoted := false
			line := bytes.TrimRight(text[row.start:row.end], string(separator)+" \r\n")
			for i, c := range line {
				quoted = quoted != (c == '"')
				if c == separator && !quoted {
					fields++
					if line[i+1] == ' ' {
						spaces++
					}
				}
			}
		}
		return spaces, fields
	}
	if separator == '\t' || separator == ' ' {
		return false
	}
	if spaces, fields := spaced(rows[:1]); spaces == fields && fields > 0 {
		return true
	}
	spaces, fields := spaced(rows[1:])
	return len(rows[0].cells) > 2 && 3*spaces > 2*fields
}

// findColumn returns the index of the column with the given name, or -1.
// Failing an exact match, case and surrounding space are ignored.
func findColumn(columns []string, name string) int {
	if i := slices.Index(columns, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(column string) bool { return sameName(column, name) })
}

func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }

// columnNames makes unique names of a header's cells. A column with no name goes
// by its number, and a repeated name gets that number added.
func columnNames(cells []string) []string {
	names, taken := make([]string, len(cells)), map[string]bool{}
	for i, cell := range cells {
		name := strings.Clone(strings.TrimSpace(cell))
		if name == "" {
			name = strconv.Itoa(i + 1)
		}
		for taken[name] {
			name += "_" + strconv.Itoa(i+1)
		}
		names[i], taken[name] = name, true
	}
	return names
}
