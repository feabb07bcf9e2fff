package ingest

import (
	"bytes"
	"slices"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

type lineDecoder func(seq *store.Sequence, line []byte, a *arena) error

// A lineParser reads a format that has a record on each line.
type lineParser struct {
	// decode makes a sequence of a line. If it is nil, the line is the data.
	decode  lineDecoder
	inPlace bool
}

func (r *reader) readLines(t *text) error {
	p := lineParser{inPlace: r.opts.InPlace}
	schema := store.Schema{Format: layoutLines}
	if r.opts.DType != "" {
		typ := dtypeNamed(r.opts.DType)
		schema, p.decode = listSchema(typ), typ.decodeList
	}
	if err := r.begin(schema); err != nil {
		return err
	}
	_, err := r.parseBlocks(t, p)
	return err
}

func (lineParser) cut(_ *block, text []byte, atEOF bool) int {
	return cutLines(text, atEOF)
}

// cutLines returns the end of the line that reaches past blockSize.
func cutLines(text []byte, atEOF bool) int {
	if len(text) > blockSize {
		if i := bytes.IndexByte(text[blockSize:], '\n'); i >= 0 {
			return blockSize + i + 1
		}
	}
	if atEOF {
		return len(text)
	}
	return 0
}

// A span is a line of a block: its bounds without the line end, and the start of the next.
type span struct{ start, end, next int }

// eachLine yields the lines that are not blank, and counts all of them in b.lines.
func (b *block) eachLine(yield func(span, []byte) bool) {
	for at := (span{}); at.next < len(b.text); {
		at.start, at.end, at.next = lineAt(b.text, at.next)
		b.lines++
		if line := b.text[at.start:at.end]; !isBlank(line) && !yield(at, line) {
			return
		}
	}
}

func (p lineParser) parse(b *block) error {
	for at, line := range b.eachLine {
		rec := b.newRecord(b.lines)
		rec.Data = line
		if p.decode != nil {
			if err := p.decode(&rec.Sequence, line, &b.arena); err != nil {
				b.records = b.records[:len(b.records)-1]
				return afterLines(err, b.lines)
			}
		}
		if p.inPlace {
			rec.extents = b.locate(at.start, line)
		}
	}
	return nil
}

// newRecord adds an empty record, which is valid until the next is added.
func (b *block) newRecord(line int) *record {
	if len(b.records) == cap(b.records) {
		b.records = slices.Grow(b.records, max(64, 3*len(b.records))) // in few steps, since each leaves garbage
	}
	b.records = b.records[:len(b.records)+1] // cleared with the block
	rec := &b.records[len(b.records)-1]
	rec.at = line
	return rec
}

// lineAt returns the bounds of the line at text[at:], and the start of the next.
// They leave out the line end, and the byte order mark that joining files leaves.
func lineAt(text []byte, at int) (start, end, next int) {
	start, end, next = at, len(text), len(text)
	if i := bytes.IndexByte(text[at:], '\n'); i >= 0 {
		end, next = at+i, at+i+1
	}
	for end > start && text[end-1] == '\r' {
		end--
	}
	if end-start >= len(byteOrderMark) && string(text[start:start+len(byteOrderMark)]) == byteOrderMark {
		start += len(byteOrderMark)
	}
	return start, end, next
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\n' || c == '\r') }

func isBlank(s []byte) bool { return jsontext.SkipSpace(s, 0) == len(s) }
