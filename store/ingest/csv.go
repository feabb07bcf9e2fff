package ingest

import (
	"bytes"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// A csvParser reads the rows below a header. Where a row ends depends on all the
// quotes before it, so the rows are made as the blocks are cut.
type csvParser struct {
	dialect dialect
	columns []string        // in the file
	width   int             // of the first row, which may end in empty cells
	header  []string        // its cells, if there is one
	picked  [fieldCount]int // the column for each part of a sequence, or -1
	order   []int           // the column for each of the schema's, if their order differs
	dtype   dtype

	row       row
	reordered [][]byte
}

func (r *reader) readCSV(t *text) error {
	p := &csvParser{dtype: dtypeNamed(r.opts.DType)}
	line, err := r.readHeader(t, p)
	if err != nil || p.columns == nil {
		return err
	}
	for i, name := range r.opts.fields() {
		p.picked[i] = -1
		if name == "" {
			continue
		}
		p.picked[i] = findColumn(p.columns, name)
		if p.picked[i] < 0 {
			return afterLines(missingField(name, p.columns), line)
		}
	}
	schema := store.Schema{Format: layoutCSV, Columns: p.columns}
	switch {
	case p.dtype.parsable() && r.opts.Data == "":
		return invalidf("--dtype needs --data, to name the column that holds the numbers")
	case p.dtype.parsable():
		schema = listSchema(p.dtype)
	case r.opts.Data != "":
		schema = store.Schema{Format: layoutText}
	case r.schema != nil && p.adopt(r.schema.Columns):
		schema.Columns = r.schema.Columns
	}
	if err := r.begin(schema); err != nil {
		return err
	}
	repeats, err := r.parseBlocks(t, p)
	if repeats > 0 {
		r.notef("left out %s of the header", count(repeats, "repeat"))
	}
	return err
}

// readHeader sets p's dialect and columns, passes over the header, and returns its line.
func (r *reader) readHeader(t *text, p *csvParser) (line int, err error) {
	start := r.findDialect(t)
	if len(start.rows) == 0 {
		if start.err == nil && !t.atEOF {
			return 0, invalidf("no whole row was found in the first %d KiB; is a quote left open?", blockSize>>10)
		}
		return 0, start.err
	}
	at := 0
	if !r.headerless() {
		if at, err = r.findHeader(start); err != nil {
			return 0, err
		}
	}
	first, below := start.rows[at], start.rows[at+1:]
	p.dialect = start.dialect
	p.dialect.spaced = isSpaced(start.rows[at:], t.pending, p.dialect.separator)
	cells := first.cells
	p.width = len(cells)
	// A separator at the end of each line makes no column.
	for len(cells) > 1 && strings.TrimSpace(cells[len(cells)-1]) == "" && !r.headerless() &&
		!slices.ContainsFunc(below, func(row previewRow) bool {
			return len(row.cells) >= len(cells) && strings.TrimSpace(row.cells[len(cells)-1]) != ""
		}) {
		cells = cells[:len(cells)-1]
	}
	switch {
	case len(r.opts.Columns) > 0:
		p.columns, p.header = columnNames(r.opts.Columns), r.opts.Columns
	case r.opts.NoHeader:
		p.columns = columnNames(make([]string, len(cells)))
	default:
		if err := notUTF8(t.pending[:first.end]); err != nil && r.opts.Encoding != rawEncoding {
			return 0, afterLines(err, t.lines)
		}
		p.columns = columnNames(cells)
		for _, cell := range cells {
			p.header = append(p.header, strings.Clone(cell))
		}
		t.skip(first.end)
	}
	// A header is certain if the user or an earlier file has named it, or it has a word above a number.
	certain := r.headerless() || r.opts.HeaderLine > 0 || r.opts.namesFields() || r.schema != nil ||
		len(below) > 0 && looksLikeHeader(first.cells, below[0].cells)
	if at > 0 {
		r.notef("took line %d as the header, and left out %s above it", first.line, count(at, "row"))
	} else if !certain {
		r.notef("took line %d as the header: %s; if it is a record, give --no-header", first.line, list(p.columns))
	}
	return first.line, nil
}

// adopt arranges to store rows in the order of columns, if the file has just those.
func (p *csvParser) adopt(columns []string) bool {
	if slices.Equal(columns, p.columns) {
		return true
	}
	if len(columns) != len(p.columns) {
		return false
	}
	exact, lower := map[string]int{}, map[string]int{}
	for i, name := range slices.Backward(p.columns) {
		exact[name], lower[strings.ToLower(name)] = i, i
	}
	order, used := make([]int, len(columns)), make([]bool, len(columns))
	for i, name := range columns {
		place, found := exact[name]
		if !found {
			place, found = lower[strings.ToLower(name)]
		}
		if !found || used[place] {
			return false
		}
		order[i], used[place] = place, true
	}
	p.order = order
	return true
}

func (*csvParser) parse(*block) error { return nil }

func (p *csvParser) cut(b *block, text []byte, atEOF bool) (n int) {
	for n < min(len(text), blockSize) {
		err := p.scan(text[n:], atEOF, &b.arena)
		if err == nil && p.row.size == 0 {
			if len(text)-n <= maxTextRecordSize {
				break
			}
			err = invalidf("%w; is a quote left open?", tooLarge(maxTextRecordSize))
		}
		if err == nil {
			err = p.add(b)
		}
		if err != nil {
			b.err = afterLines(err, b.lines+1)
			break
		}
		n, b.lines = n+p.row.size, b.lines+p.row.lines
	}
	return n
}

// scan reads a row into p.row. Most programs write TSV with no quoting, so there
// a quote is an ordinary character wherever quoting makes no sense of it.
func (p *csvParser) scan(text []byte, atEOF bool, a *arena) error {
	err := p.dialect.scan(&p.row, text, atEOF, a)
	if p.dialect.separator != '\t' || p.dialect.noQuotes {
		return err
	}
	switch {
	case err != nil:
	case p.row.size == 0:
		// A quote is still open. It is bare if the lines that follow are rows.
		const enough = 4 << 10
		if len(text) < enough || !p.linesAreRows(text[:bytes.LastIndexByte(text[:enough], '\n')+1], 2) {
			return nil
		}
	case p.fits(len(p.row.fields)) && (p.row.lines == 1 || !p.linesAreRows(text[:p.row.size], 2)):
		return nil
	}
	return dialect{separator: '\t', noQuotes: true}.scan(&p.row, text, atEOF, a)
}

func (p *csvParser) fits(fields int) bool { return fields == len(p.columns) || fields == p.width }

// linesAreRows reports whether text has at least the given number of lines, each
// with a field for every column.
func (p *csvParser) linesAreRows(text []byte, least int) bool {
	for line := range bytes.Lines(text) {
		least--
		if !p.fits(bytes.Count(line, []byte{'\t'})+1) && !isBlank(line) {
			return false
		}
	}
	return least <= 0 && len(p.columns) > 1
}

// add makes a record of p.row.
func (p *csvParser) add(b *block) (err error) {
	fields, stored := p.row.fields, p.row.stored
	// In a file of one column, CSV writers spell an empty value "", so that it is no empty row.
	if quoted := len(p.columns) == 1 && len(fields) == 1 && !p.row.plain; p.row.isEmpty() && !quoted {
		return nil
	}
	for len(fields) > len(p.columns) && isBlank(fields[len(fields)-1]) {
		fields, stored = fields[:len(fields)-1], nil
	}
	if len(fields) != len(p.columns) {
		return p.wrongWidth(len(fields))
	}
	if len(fields) > 1 && slices.EqualFunc(fields, p.header, func(f []byte, h string) bool { return sameName(view(f), h) }) {
		b.dropped++
		return nil
	}
	var seq store.Sequence
	for i, column := range &p.picked {
		switch {
		case column < 0:
		case i != dataField:
			err = setField(&seq, i, bytes.TrimSpace(fields[column]))
		case p.dtype.parsable():
			err = p.dtype.decodeList(&seq, fields[column], &b.arena)
		default:
			seq.Data = fields[column]
		}
		if err != nil {
			return inField(err, p.columns[column])
		}
	}
	if p.picked[dataField] < 0 {
		if p.order != nil {
			p.reordered = p.reordered[:0]
			for _, column := range p.order {
				p.reordered = append(p.reordered, fields[column])
			}
			fields, stored = p.reordered, nil
		}
		seq.Data = stored
		if stored == nil {
			seq.Data = b.arena.keep(appendRow(b.arena, fields, p.row.plain))
		}
	}
	b.newRecord(b.lines + 1).Sequence = seq
	return nil
}

func (p *csvParser) wrongWidth(fields int) error {
	err := invalidf("the row has %s separated by %q, but the columns are %s",
		count(fields, "field"), p.dialect.separator, list(p.columns))
	if fields < len(p.columns) {
		return inField(err, p.columns[fields])
	}
	return err
}
