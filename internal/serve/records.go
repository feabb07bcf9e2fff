package serve

import (
	"bytes"
	"errors"
	"iter"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/serve/wire"
)

// A record is an Arrow record batch on its way out. Its columns share memory with what they were made of.
type record struct {
	rows    int
	fields  []arrow.Field
	columns []arrow.Array
}

func (r *record) add(name string, column arrow.Array) {
	r.fields, r.columns = append(r.fields, arrow.Field{Name: name, Type: column.DataType()}), append(r.columns, column)
}

func (r *record) addBuffers(name string, t arrow.DataType, contents ...[]byte) {
	buffers := []*memory.Buffer{nil} // no value is null
	for _, content := range contents {
		buffers = append(buffers, memory.NewBufferBytes(content))
	}
	r.add(name, array.MakeFromData(array.NewData(t, r.rows, buffers, nil, 0, 0)))
}

type number interface {
	int32 | int64 | uint64 | float64
}

func addNumbers[T number](r *record, name string, values []T) {
	r.addBuffers(name, arrow.GetDataType[T](), arrow.GetBytes(values))
}

func (r *record) write(out *bytes.Buffer) error {
	schema := arrow.NewSchema(r.fields, nil)
	w := ipc.NewWriter(out, ipc.WithSchema(schema))
	return errors.Join(w.Write(array.NewRecordBatch(schema, r.columns, int64(r.rows))), w.Close())
}

// columns are those of a client's record, by name.
type columns map[string]arrow.Array

// columnsOf reads the record, if there is one, and checks that it has this many rows.
func columnsOf(b wire.Body, rows int) (columns, error) {
	if len(b.Record) == 0 {
		return nil, nil
	}
	r, err := ipc.NewReader(bytes.NewReader(b.Record))
	if err != nil {
		return nil, errs.Invalidf("the body is not an Arrow stream: %v", err)
	}
	batch, err := r.Read()
	if err != nil || batch.NumRows() != int64(rows) {
		return nil, errs.Invalidf("the body has no record batch of %d rows: %v", rows, err)
	}
	all := columns{}
	for i, column := range batch.Columns() {
		all[batch.ColumnName(i)] = column
	}
	return all, nil
}

// text returns the values of a column of strings, or of integers as they are spelt. A missing column's are empty.
func (c columns) text(name string) func(int) string {
	switch column := c[name].(type) {
	case *array.LargeString:
		return column.Value
	case *array.Int64:
		return func(i int) string { return strconv.FormatInt(column.Value(i), 10) }
	}
	return func(int) string { return "" }
}

// numbers returns a column of integers, or nil.
func (c columns) numbers(name string) []int64 {
	if column, ok := c[name].(*array.Int64); ok {
		return column.Values()
	}
	return nil
}

// sequencesOf returns the data of each sequence, and their columns.
func sequencesOf(b wire.Body, l layout) (iter.Seq2[int, []byte], columns, error) {
	c, err := columnsOf(b, l.Count)
	if err != nil {
		return nil, nil, err
	}
	sizes, total := c.numbers("size"), int64(max(l.Width, 0))*int64(l.Count)
	for _, size := range sizes {
		total += size
		if size < 0 {
			return nil, nil, errs.Invalidf("a sequence has %d bytes", size)
		}
	}
	if total != int64(len(b.Data)) || l.Width < 0 && len(sizes) != l.Count {
		return nil, nil, errs.Invalidf("the sizes of %d sequences do not make the body's %d bytes", l.Count, len(b.Data))
	}
	return func(yield func(int, []byte) bool) {
		rest, size := b.Data, l.Width
		for i := range l.Count {
			if sizes != nil {
				size = int(sizes[i])
			}
			if !yield(i, rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}, c, nil
}

// pullNumbers passes each piece of an input to a function, which must not keep it.
func pullNumbers[T number](c *conn, name string, each func([]T) error) error {
	for {
		piece, err := c.Pull(name)
		if err != nil || len(piece) == 0 {
			return err
		}
		if err := each(arrow.GetData[T](piece)); err != nil {
			return err
		}
	}
}

// pullList returns the whole of an input that has count numbers.
func pullList[From number, To int | float64](c *conn, name string, count int) ([]To, error) {
	list := make([]To, 0, count)
	err := pullNumbers(c, name, func(piece []From) error {
		list = appendAs(list, piece)
		return nil
	})
	return list, err
}

// rowsOf returns the row numbers that are the body's data.
func rowsOf(b wire.Body) []int {
	return appendAs(make([]int, 0, len(b.Data)/8), arrow.GetData[int64](b.Data))
}

func appendAs[From number, To int | float64](dst []To, values []From) []To {
	for _, value := range values {
		dst = append(dst, To(value))
	}
	return dst
}
