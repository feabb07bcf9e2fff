package ingest

import (
	"cmp"
	"context"
	"io"
	"iter"
	"strings"
)

// A Table is a file of typed columns. Package columnar implements it.
type Table interface {
	// Columns returns the names of the top-level columns.
	Columns() []string
	// IsBinary reports whether the field at a dotted path holds bytes.
	IsBinary(path string) bool
	// Rows yields each row as a JSON object, valid until the next, with bytes in
	// base64. It may leave out all but the given columns, unless those are nil.
	Rows(ctx context.Context, columns []string) iter.Seq2[[]byte, error]
}

// A TableOpener opens a table. It reads the file as it goes.
type TableOpener func(file *io.SectionReader) (Table, error)

var tableOpeners = map[Format]TableOpener{}

// RegisterTable supplies the reader of [Parquet] or [Arrow] files.
// It is for the init function of package columnar.
func RegisterTable(format Format, open TableOpener) { tableOpeners[format] = open }

// A meteredFile counts what is read from anywhere in a file.
type meteredFile struct {
	file   io.ReaderAt
	reader *reader
}

func (m meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.file.ReadAt(p, offset)
	m.reader.advance(int64(n))
	return n, err
}

func (r *reader) readTable(in *input) error {
	open := tableOpeners[r.format]
	if open == nil {
		return invalidf("to read %s files, a program must import package store/ingest/columnar", r.format)
	}
	if err := in.seekable(); err != nil {
		return err
	}
	what := string(r.format) + " file"
	table, err := open(io.NewSectionReader(meteredFile{in.file, r}, 0, in.size))
	if err != nil {
		return damaged(what, err)
	}
	rows := rowReader{reader: r}
	var needed []string
	for i, path := range r.opts.fields() {
		if path == "" {
			continue
		}
		before := len(needed)
		for _, column := range table.Columns() {
			if path == column || strings.HasPrefix(path, column+".") {
				needed = append(needed, column)
			}
		}
		if len(needed) == before {
			return missingField(path, table.Columns())
		}
		rows.binary[i] = table.IsBinary(path)
	}
	if r.opts.Data == "" {
		needed = nil
	}
	for object, err := range table.Rows(r.ctx, needed) {
		if err != nil {
			return inRecord(damaged(what, err), rows.count+1)
		}
		if err := cmp.Or(rows.add(object), r.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
