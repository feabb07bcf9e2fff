package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// ExportOptions say how to write a dataset. Each is the flag of "storectl export" with its name.
type ExportOptions struct {
	// Format is one of these:
	//   - Lines, the default: each record as [AppendText] shows it.
	//   - JSONL: JSON records as they came, and CSV rows as objects; other data as with JSON.
	//   - CSV: a header and a row for each record, safe to open in a spreadsheet.
	//   - NPY: tensors as the rows of one array.
	//   - Tar: a WebDataset shard, from which [Import] restores the dataset.
	Format Format
	// JSON writes each sequence as an object with "key", "label" if there is one, "samples",
	// and "data", or "base64" for what JSON cannot show exactly. The first also has the schema.
	JSON bool
	// Keys and Labels, if set, are each given a .npy array, for the [Options] of those names:
	// of int64 if all the values are integers, and otherwise of strings.
	Keys, Labels io.Writer
	// Progress is told how many of the sequences have been written.
	Progress func(done, total int64)
}

// An exporter walks a dataset.
type exporter struct {
	ctx      context.Context
	dataset  *store.Dataset
	schema   store.Schema
	progress func(done, total int64)
	out      *bufio.Writer
}

func newExporter(ctx context.Context, w io.Writer, ds *store.Dataset) *exporter {
	return &exporter{ctx: ctx, dataset: ds, schema: ds.Schema(), out: bufio.NewWriterSize(w, blockSize)}
}

// Export writes a dataset's sequences to w, in order. options may be nil.
func Export(ctx context.Context, w io.Writer, ds *store.Dataset, options *ExportOptions) (err error) {
	opts := cmp.Or(options, &ExportOptions{})
	e := newExporter(ctx, w, ds)
	e.progress = opts.Progress
	switch format := opts.Format; {
	case opts.JSON && format != "" && format != JSONL:
		return invalidf("--json writes JSON Lines, and not %s", format)
	case opts.JSON, format == JSONL && !holdsObjects(e.schema):
		err = e.writeEnvelopes()
	case format == "", format == Lines, format == JSONL:
		err = e.writeLines()
	case format == CSV:
		err = e.writeCSV()
	case format == NPY:
		err = e.writeNPY()
	case format == Tar:
		err = e.writeTar()
	default:
		return invalidf("cannot export as %q; the formats are %s", format, list([]Format{Lines, JSONL, CSV, NPY, Tar}))
	}
	if err == nil {
		err = e.out.Flush()
	}
	if err == nil && opts.Keys != nil {
		err = newExporter(ctx, opts.Keys, ds).writeStrings(func(seq store.Sequence) string { return seq.Key })
	}
	if err == nil && opts.Labels != nil {
		err = newExporter(ctx, opts.Labels, ds).writeStrings(func(seq store.Sequence) string { return seq.Label })
	}
	return err
}

// each visits every sequence, which is valid during the call.
func (e *exporter) each(visit func(seq store.Sequence) error) error {
	var key []byte
	return e.eachRow(func(batch *store.Batch, i int) error {
		key = batch.AppendKey(key[:0], i)
		return visit(store.Sequence{Key: view(key), Data: batch.Data(i), Samples: batch.Samples(i), Label: batch.Label(i)})
	})
}

// eachRow is each for a visitor that needs little more than the data.
func (e *exporter) eachRow(visit func(batch *store.Batch, i int) error) error {
	for batch, err := range e.dataset.Scan() {
		if err := cmp.Or(err, e.ctx.Err()); err != nil {
			return err
		}
		for i := range batch.Len() {
			if err := visit(batch, i); err != nil {
				return err
			}
		}
		if e.progress != nil && batch.Len() > 0 {
			e.progress(int64(batch.Row(batch.Len()-1)+1), int64(e.dataset.Len()))
		}
	}
	return nil
}

// survey is each for a pass that only looks, and so makes no progress.
func (e *exporter) survey(visit func(seq store.Sequence) error) error {
	quiet := *e
	quiet.progress = nil
	return quiet.each(visit)
}

// holdsObjects reports whether the records are whole rows, with fields of their own.
func holdsObjects(schema store.Schema) bool {
	return schema.Format == layoutCSV || schema.Format == layoutJSON && schema.Attrs[partAttr] == ""
}

func (e *exporter) writeLines() error {
	var line []byte
	return e.eachRow(func(batch *store.Batch, i int) error {
		line = append(AppendText(line[:0], e.schema, batch.Data(i)), '\n')
		_, err := e.out.Write(line)
		return err
	})
}

func (e *exporter) writeEnvelopes() error {
	var line []byte
	return e.each(func(seq store.Sequence) error {
		first := line == nil
		line = AppendEnvelope(line[:0], e.schema, seq)
		if first {
			line = append(appendExportMark(append(line[:len(line)-1], ','), e.dataset.SchemaWithClasses()), '}')
		}
		line = append(line, '\n')
		_, err := e.out.Write(line)
		return err
	})
}

func (e *exporter) writeCSV() error {
	columns, cells, err := e.table()
	if err != nil {
		return err
	}
	var line []byte
	write := func(row []string) error {
		line = appendSpreadsheetRow(line[:0], row)
		_, err := e.out.Write(line)
		return err
	}
	if err := write(columns); err != nil {
		return err
	}
	row := make([]string, len(columns))
	return e.each(func(seq store.Sequence) error {
		clear(row)
		if err := cells(row, seq); err != nil {
			return fmt.Errorf("key %s: %w", quote(seq.Key), err)
		}
		return write(row)
	})
}

// table returns the columns of a CSV export, and the function that fills a row.
func (e *exporter) table() (columns []string, cells func(row []string, seq store.Sequence) error, err error) {
	if e.schema.Format == layoutCSV {
		var fields [][]byte
		return e.schema.Columns, func(row []string, seq store.Sequence) (err error) {
			fields, err = Fields(fields[:0], seq.Data)
			if err != nil || len(fields) != len(row) {
				return errNotOf(e.schema)
			}
			for i, field := range fields {
				row[i] = view(field)
			}
			return nil
		}, nil
	}
	if holdsObjects(e.schema) {
		columns, cells, err = e.objectTable()
		if err != nil || len(columns) > 0 {
			return columns, cells, err
		}
	}
	var text []byte
	return []string{"key", "label", "samples", "data"}, func(row []string, seq store.Sequence) error {
		if e.schema.Format == layoutText && isText(seq.Data) {
			text = append(text[:0], seq.Data...)
		} else {
			text = AppendText(text[:0], e.schema, seq.Data)
		}
		copy(row, []string{seq.Key, seq.Label, strconv.Itoa(seq.Samples), view(text)})
		return nil
	}, nil
}

// objectTable makes a column of each top-level field that any record has.
// It gives no columns unless all the records are objects.
func (e *exporter) objectTable() (columns []string, cells func(row []string, seq store.Sequence) error, err error) {
	var a arena
	places, allObjects := map[string]int{}, true
	err = e.survey(func(seq store.Sequence) error {
		a.reset()
		err := scanJSON(seq.Data, func(name, _ []byte) {
			if name == nil {
				return
			}
			name = unquote(name, &a)
			if _, seen := places[view(name)]; !seen {
				places[string(name)], columns = len(columns), append(columns, string(name))
			}
		})
		allObjects = allObjects && err == nil && bytes.TrimSpace(seq.Data)[0] == '{'
		if len(columns) > maxColumns {
			return tooManyColumns()
		}
		return nil
	})
	if !allObjects {
		columns = nil
	}
	return columns, func(row []string, seq store.Sequence) error {
		a.reset()
		return scanJSON(seq.Data, func(name, value []byte) {
			if value[0] == '"' || value[0] == 'n' {
				value, _ = jsonScalar(value, &a)
			}
			row[places[view(unquote(name, &a))]] = view(value)
		})
	}, err
}

// appendSpreadsheetRow appends a line of CSV. Unlike encoding/csv it quotes semicolons and tabs,
// at which a spreadsheet may start a new cell, and a lone empty cell, which would be no row.
func appendSpreadsheetRow(dst []byte, row []string) []byte {
	for i, cell := range row {
		if i > 0 {
			dst = append(dst, ',')
		}
		cell = asSpreadsheetText(cell)
		if strings.ContainsAny(cell, ",;\t\"\r\n") || strings.HasPrefix(cell, " ") || cell == "" && len(row) == 1 {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		dst = append(dst, cell...)
	}
	return append(dst, '\n')
}

// asSpreadsheetText puts an apostrophe before a cell that a spreadsheet would run as a formula.
func asSpreadsheetText(cell string) string {
	start := strings.TrimLeft(cell, " \t\r\n")
	if start == "" || strings.IndexByte("=+-@", start[0]) < 0 && cell[0] != '\t' && cell[0] != '\r' {
		return cell
	}
	if _, err := strconv.ParseFloat(cell, 64); err == nil && strings.Trim(cell, "+-.0123456789eE") == "" {
		return cell
	}
	return "'" + cell
}
