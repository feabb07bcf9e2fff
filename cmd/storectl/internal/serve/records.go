package serve

import (
	"bytes"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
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

func numbersBody[T number](values []T) body {
	r := &record{rows: len(values)}
	addNumbers(r, "value", values)
	return r.write
}

func readRecord(body []byte) (arrow.RecordBatch, error) {
	r, err := ipc.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, invalidf("the body is not an Arrow stream: %v", err)
	}
	batch, err := r.Read()
	if err != nil {
		return nil, invalidf("the body has no record batch: %v", err)
	}
	return batch, nil
}

// column returns a record's column, if it has one of this name and type.
func column[T any](r arrow.RecordBatch, name string) (_ T, ok bool) {
	var found any
	if places := r.Schema().FieldIndices(name); len(places) > 0 {
		found = r.Column(places[0])
	}
	values, ok := found.(T)
	return values, ok
}

// A binaryColumn is a column of byte strings, of one size or of many.
type binaryColumn interface{ Value(int) []byte }

func readData(body []byte) (arrow.RecordBatch, binaryColumn, error) {
	r, err := readRecord(body)
	if err != nil {
		return nil, nil, err
	}
	data, ok := column[binaryColumn](r, "data")
	if !ok {
		return nil, nil, invalidf("the body has no column of data")
	}
	return r, data, nil
}

func readNumbers[T number](body []byte) ([]T, error) {
	r, err := readRecord(body)
	if err != nil {
		return nil, err
	}
	values, ok := column[interface{ Values() []T }](r, "value")
	if !ok {
		return nil, invalidf("the body has no column of %s", arrow.GetDataType[T]())
	}
	return values.Values(), nil
}

// pullNumbers passes each piece of an input to a function.
func pullNumbers[T number](c *conn, name string, each func([]T) error) (err error) {
	for piece := []byte(nil); ; {
		if piece, err = c.pull(name, piece); err != nil || len(piece) == 0 {
			return err
		}
		values, err := readNumbers[T](piece)
		if err == nil {
			err = each(values)
		}
		if err != nil {
			return err
		}
	}
}

// pullRows returns the whole of an input of row numbers.
func pullRows(c *conn, name string) (rows []int, err error) {
	err = pullNumbers(c, name, func(piece []int64) error {
		rows = appendRows(rows, piece)
		return nil
	})
	return rows, err
}

// bodyRows returns the row numbers in the request's body.
func (c *conn) bodyRows() ([]int, error) {
	rows, err := readNumbers[int64](c.body)
	return appendRows(make([]int, 0, len(rows)), rows), err
}

func appendRows(dst []int, rows []int64) []int {
	for _, row := range rows {
		dst = append(dst, int(row))
	}
	return dst
}
