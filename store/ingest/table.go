package ingest

import (
	"io"

	"github.com/samplestore/samplestore/store/ingest/internal/table"
)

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
	open := table.OpenParquet
	if r.format == Arrow {
		open = table.OpenArrow
	}
	if open == nil {
		return invalidf("to read %s files, a program must import package store/ingest/columnar", r.format)
	}
	if err := in.seekable(); err != nil {
		return err
	}
	what := string(r.format) + " file"
	file, err := open(io.NewSectionReader(meteredFile{in.file, r}, 0, in.size))
	if err != nil {
		return damaged(what, err)
	}
	var fields jsonFields
	var needed []string
	for i, path := range r.opts.fields() {
		if path == "" {
			continue
		}
		var columns []string
		fields.paths[i], columns = resolvePath(file.Columns(), path)
		if columns == nil {
			return missingField(path, file.Columns())
		}
		needed, fields.binary[i] = append(needed, columns...), file.IsBinary(fields.paths[i])
	}
	if r.opts.Data == "" {
		needed = nil
	}
	return r.readRows(what, file.Rows(r.ctx, needed), fields, in.interrupt)
}

// resolvePath returns the columns in which a dotted path may start, and the path as the file
// spells it. Failing an exact match, a column's name is matched as in CSV.
func resolvePath(columns []string, path string) (spelled string, found []string) {
	loose, looseColumn := "", -1
	for end := range len(path) + 1 {
		if end < len(path) && path[end] != '.' {
			continue
		}
		if i := findColumn(columns, path[:end]); i >= 0 && columns[i] == path[:end] {
			found = append(found, columns[i])
		} else if i >= 0 {
			loose, looseColumn = columns[i]+path[end:], i
		}
	}
	if found == nil && looseColumn >= 0 {
		return loose, []string{columns[looseColumn]}
	}
	return path, found
}
