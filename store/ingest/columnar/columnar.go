// Package columnar lets package ingest read Parquet and Arrow files. Import it
// for that effect:
//
//	import _ "github.com/samplestore/samplestore/store/ingest/columnar"
//
// Each row becomes a JSON object. Arrow files may be in the file format, as Feather
// version 2 is, or in the stream format, as the Hugging Face datasets cache is.
package columnar

import (
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/samplestore/samplestore/store/ingest/internal/table"
)

func init() { table.OpenParquet, table.OpenArrow = openParquet, openArrow }

// A batchTable is a schema, and a way to read the batches of some of its columns.
type batchTable struct {
	schema *arrow.Schema
	// batches passes each batch to visit until that returns false.
	batches func(ctx context.Context, columns []string, visit func(arrow.RecordBatch) bool) error
}

// guard turns a panic of the library, which damaged files cause, into an error.
func guard(run func() error) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	return run()
}

// A boundedAllocator refuses the sizes that only a damaged file asks for, which
// would otherwise end the process.
type boundedAllocator struct{ memory.Allocator }

var allocator = boundedAllocator{memory.NewGoAllocator()}

func (a boundedAllocator) Allocate(size int) []byte {
	checkSize(size)
	return a.Allocator.Allocate(size)
}

func (a boundedAllocator) Reallocate(size int, b []byte) []byte {
	checkSize(size)
	return a.Allocator.Reallocate(size, b)
}

func checkSize(size int) {
	const most = 4 << 30
	if int64(size) > most {
		panic(fmt.Sprintf("a part of it claims %d bytes, and the limit is %d GiB", size, most>>30)) // guard recovers
	}
}

func openParquet(source *io.SectionReader) (table.Table, error) {
	t := &batchTable{}
	return t, guard(func() error {
		properties := parquet.NewReaderProperties(allocator)
		properties.BufferedStreamEnabled = true
		// pyarrow puts 1,024 values on a page however large they are, so images pass the default limits.
		properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = min(source.Size(), math.MaxInt32), math.MaxInt32
		reader, err := file.NewParquetReader(source, file.WithReadProps(properties))
		if err != nil {
			return err
		}
		rows, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: batchRows(reader)}, allocator)
		if err != nil {
			return err
		}
		if t.schema, err = rows.Schema(); err != nil {
			return err
		}
		for i := range rows.Manifest.Fields {
			readDurationsAsIntegers(&rows.Manifest.Fields[i])
		}
		t.batches = func(ctx context.Context, columns []string, visit func(arrow.RecordBatch) bool) error {
			var leaves []int
			for i, schema := 0, reader.MetaData().Schema; columns != nil && i < schema.NumColumns(); i++ {
				if slices.Contains(columns, schema.ColumnRoot(i).Name()) {
					leaves = append(leaves, i)
				}
			}
			batches, err := rows.GetRecordReader(ctx, leaves, nil)
			if err != nil {
				return err
			}
			return drain(batches, visit)
		}
		return nil
	})
}

// durationVendor marks an opaque type as integers that are durations. Its name is their unit.
const durationVendor = "samplestore.duration"

// readDurationsAsIntegers works round the library, which gives a Parquet column back the
// duration type that it was written with, and then cannot read it.
func readDurationsAsIntegers(column *pqarrow.SchemaField) {
	for i := range column.Children {
		readDurationsAsIntegers(&column.Children[i])
	}
	if duration, ok := column.Field.Type.(*arrow.DurationType); ok {
		column.Field.Type = extensions.NewOpaqueType(arrow.PrimitiveTypes.Int64, duration.Unit.String(), durationVendor)
	}
}

// batchRows returns how many rows make a few megabytes, where they are largest.
func batchRows(reader *file.Reader) int64 {
	const batchBytes, most = 4 << 20, 4096
	rows := int64(most)
	for i := range reader.NumRowGroups() {
		group := reader.MetaData().RowGroup(i)
		rows = min(rows, batchBytes/max(1, group.TotalByteSize()/max(1, group.NumRows())))
	}
	return max(rows, 1)
}

func drain(batches array.RecordReader, visit func(arrow.RecordBatch) bool) error {
	defer batches.Release()
	for batches.Next() {
		if !visit(batches.RecordBatch()) {
			return nil
		}
	}
	return batches.Err()
}

func (t *batchTable) Columns() []string {
	var names []string
	for _, field := range t.schema.Fields() {
		names = append(names, field.Name)
	}
	return names
}

func (t *batchTable) IsBinary(path string) bool {
	return isBinaryAt(arrow.StructOf(t.schema.Fields()...), "."+path)
}

// isBinaryAt follows a path, each step of which starts with a dot, from a type.
func isBinaryAt(typ arrow.DataType, path string) bool {
	switch typ := typ.(type) {
	case *arrow.DictionaryType:
		return isBinaryAt(typ.ValueType, path)
	case *arrow.StructType:
		return slices.ContainsFunc(typ.Fields(), func(field arrow.Field) bool {
			rest, ok := strings.CutPrefix(path, "."+field.Name)
			return ok && isBinaryAt(field.Type, rest)
		})
	case arrow.ListLikeType:
		return path != "" && isBinaryAt(typ.Elem(), strings.TrimLeft(path[1:], "0123456789"))
	}
	binary := []arrow.Type{arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY}
	return path == "" && slices.Contains(binary, typ.ID())
}

func (t *batchTable) Rows(ctx context.Context, columns []string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var line []byte
		inCaller := false // whose panics are not ours to recover
		err := guard(func() error {
			return t.batches(ctx, columns, func(batch arrow.RecordBatch) bool {
				encode := rowEncoder(batch, columns)
				for i := range int(batch.NumRows()) {
					line, inCaller = encode(line[:0], i), true
					more := yield(line, nil)
					inCaller = false
					if !more {
						return false
					}
				}
				return true
			})
		})
		if inCaller {
			panic(err)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}
