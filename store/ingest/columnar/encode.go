package columnar

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// An encoder appends row i of a column as JSON. Unlike the library's own, it keeps
// the order of the columns, takes NaN, and allocates nothing for the common types.
type encoder func(dst []byte, i int) []byte

// rowEncoder encodes the given columns of a batch, or all if they are nil.
func rowEncoder(batch arrow.RecordBatch, columns []string) encoder {
	var names []string
	var values []arrow.Array
	for i, column := range batch.Columns() {
		if columns == nil || slices.Contains(columns, batch.ColumnName(i)) {
			names, values = append(names, batch.ColumnName(i)), append(values, column)
		}
	}
	return objectEncoder(names, values)
}

func objectEncoder(names []string, columns []arrow.Array) encoder {
	prefixes, members := make([][]byte, len(names)), make([]encoder, len(names))
	for j, name := range names {
		if j > 0 {
			prefixes[j] = []byte{','}
		}
		prefixes[j], members[j] = append(jsontext.AppendQuoted(prefixes[j], []byte(name)), ':'), columnEncoder(columns[j])
	}
	return func(dst []byte, i int) []byte {
		dst = append(dst, '{')
		for j, member := range members {
			dst = member(append(dst, prefixes[j]...), i)
		}
		return append(dst, '}')
	}
}

func columnEncoder(column arrow.Array) encoder {
	encode := valueEncoder(column)
	if column.NullN() == 0 {
		return encode
	}
	return func(dst []byte, i int) []byte {
		if column.IsNull(i) {
			return append(dst, "null"...)
		}
		return encode(dst, i)
	}
}

type valued[T any] interface{ Value(i int) T }

func valueEncoder(column arrow.Array) encoder {
	switch c := column.(type) {
	case *array.Struct:
		names, fields := make([]string, c.NumField()), make([]arrow.Array, c.NumField())
		for j := range fields {
			names[j], fields[j] = c.DataType().(*arrow.StructType).Field(j).Name, c.Field(j)
		}
		return objectEncoder(names, fields)
	case array.ListLike: // a map too, as a list of key and value
		return listEncoder(c)
	case *array.Dictionary:
		value := columnEncoder(c.Dictionary())
		return func(dst []byte, i int) []byte { return value(dst, c.GetValueIndex(i)) }
	case *extensions.OpaqueArray:
		value := columnEncoder(c.Storage())
		if typ := c.DataType().(*extensions.OpaqueType); typ.VendorName == durationVendor {
			return func(dst []byte, i int) []byte {
				return append(append(value(append(dst, '"'), i), typ.TypeName...), '"')
			}
		}
		return value
	case valued[string]:
		return func(dst []byte, i int) []byte { return jsontext.AppendQuoted(dst, []byte(c.Value(i))) }
	case valued[[]byte]:
		return func(dst []byte, i int) []byte {
			return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.Value(i)), '"')
		}
	case *array.Boolean:
		return func(dst []byte, i int) []byte { return strconv.AppendBool(dst, c.Value(i)) }
	case *array.Int8:
		return integerEncoder(c)
	case *array.Int16:
		return integerEncoder(c)
	case *array.Int32:
		return integerEncoder(c)
	case *array.Int64:
		return integerEncoder(c)
	case *array.Uint8:
		return integerEncoder(c)
	case *array.Uint16:
		return integerEncoder(c)
	case *array.Uint32:
		return integerEncoder(c)
	case *array.Uint64:
		return func(dst []byte, i int) []byte { return strconv.AppendUint(dst, c.Value(i), 10) }
	case *array.Float16:
		return func(dst []byte, i int) []byte { return appendFloat(dst, float64(c.Value(i).Float32()), 32) }
	case *array.Float32:
		return func(dst []byte, i int) []byte { return appendFloat(dst, float64(c.Value(i)), 32) }
	case *array.Float64:
		return func(dst []byte, i int) []byte { return appendFloat(dst, c.Value(i), 64) }
	}
	return func(dst []byte, i int) []byte { // dates, times, decimals and the rest
		encoded, err := json.Marshal(column.GetOneForMarshal(i))
		if err != nil {
			return jsontext.AppendQuoted(dst, []byte(column.ValueStr(i)))
		}
		return append(dst, encoded...)
	}
}

func integerEncoder[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](column valued[T]) encoder {
	return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, int64(column.Value(i)), 10) }
}

func listEncoder(column array.ListLike) encoder {
	element := columnEncoder(column.ListValues())
	return func(dst []byte, i int) []byte {
		dst = append(dst, '[')
		start, end := column.ValueOffsets(i)
		for j := start; j < end; j++ {
			if j > start {
				dst = append(dst, ',')
			}
			dst = element(dst, int(j))
		}
		return append(dst, ']')
	}
}

// appendFloat writes as Python's json does: 1.0 is not an integer, and NaN is spelled out.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case f == math.Trunc(f) && math.Abs(f) < 1e16:
		return strconv.AppendFloat(dst, f, 'f', 1, bits)
	}
	return jsontext.AppendFloat(dst, f, bits)
}
