package columnar

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

var sampleRows = []string{
	`{"id":18446744073709551615,"text":"a \"b\"","score":0.1,"ids":[1,2,300],"image":{"bytes":"AP8=","path":"p"}}`,
	`{"id":2,"text":null,"score":3.0,"ids":[7],"image":{"bytes":"AQ==","path":null}}`,
}

// sampleFiles returns sampleRows as Parquet, an Arrow file and an Arrow stream.
func sampleFiles(t testing.TB) [][]byte {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Uint64},
		{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "score", Type: arrow.PrimitiveTypes.Float32},
		{Name: "ids", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64)},
		{Name: "image", Type: arrow.StructOf(
			arrow.Field{Name: "bytes", Type: arrow.BinaryTypes.Binary},
			arrow.Field{Name: "path", Type: arrow.BinaryTypes.String, Nullable: true})},
	}, nil)
	batch, _, err := array.RecordFromJSON(allocator, schema, strings.NewReader("["+strings.Join(sampleRows, ",")+"]"))
	require.NoError(t, err)
	var outs [3]bytes.Buffer
	parquetWriter, err := pqarrow.NewFileWriter(schema, &outs[0], nil, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	fileWriter, err := ipc.NewFileWriter(&outs[1], ipc.WithSchema(schema))
	require.NoError(t, err)
	var files [][]byte
	for i, w := range []interface {
		Write(arrow.RecordBatch) error
		Close() error
	}{parquetWriter, fileWriter, ipc.NewWriter(&outs[2], ipc.WithSchema(schema))} {
		require.NoError(t, w.Write(batch))
		require.NoError(t, w.Close())
		files = append(files, outs[i].Bytes())
	}
	return files
}

func read(path string, options ingest.Options) (seqs []store.Sequence, err error) {
	err = ingest.Read(context.Background(), []string{path}, &options, func(seq store.Sequence) error {
		seqs = append(seqs, store.Sequence{Key: strings.Clone(seq.Key), Data: bytes.Clone(seq.Data), Samples: seq.Samples, Label: strings.Clone(seq.Label)})
		return nil
	})
	return seqs, err
}

func TestRowsAndColumns(t *testing.T) {
	for _, file := range sampleFiles(t) {
		for _, c := range []struct {
			options ingest.Options
			want    []store.Sequence
		}{
			{ingest.Options{}, []store.Sequence{{Data: []byte(sampleRows[0])}, {Data: []byte(sampleRows[1])}}},
			{ingest.Options{Key: "ID", Label: "image.path", Data: "Image.bytes"},
				[]store.Sequence{{Key: "18446744073709551615", Label: "p", Data: []byte{0, 255}}, {Key: "2", Data: []byte{1}}}},
			{ingest.Options{Data: "ids", DType: "uint16"},
				[]store.Sequence{{Data: []byte{1, 0, 2, 0, 44, 1}, Samples: 3}, {Data: []byte{7, 0}, Samples: 1}}},
		} {
			c.options.Stdin = bytes.NewReader(file)
			got, err := read("-", c.options)
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		}
		_, err := read("-", ingest.Options{Stdin: bytes.NewReader(file), Label: "label"})
		require.ErrorIs(t, err, store.ErrInvalid)
		require.ErrorContains(t, err, `"score"`)
	}
}

// Parquet has no durations, so pyarrow writes integers and keeps the type in the file's metadata.
func TestParquetDurations(t *testing.T) {
	schemaOf := func(took, lap arrow.DataType) *arrow.Schema {
		return arrow.NewSchema([]arrow.Field{{Name: "took", Type: took, Nullable: true}, {Name: "laps", Type: arrow.ListOf(lap)}}, nil)
	}
	stored := schemaOf(arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Int64)
	original := flight.SerializeSchema(schemaOf(arrow.FixedWidthTypes.Duration_ms, arrow.FixedWidthTypes.Duration_s), allocator)
	batch, _, err := array.RecordFromJSON(allocator, stored, strings.NewReader(`[{"took":1500,"laps":[-2,null]},{"took":null,"laps":[]}]`))
	require.NoError(t, err)
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(stored, &file, nil, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(original)), w.Write(batch), w.Close()))
	got, err := read("-", ingest.Options{Stdin: &file})
	require.NoError(t, err)
	require.Equal(t, []store.Sequence{{Data: []byte(`{"took":"1500ms","laps":["-2s",null]}`)}, {Data: []byte(`{"took":null,"laps":[]}`)}}, got)
}

func TestParquetPageOfManyImages(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "image", Type: arrow.BinaryTypes.Binary}}, nil)
	builder := array.NewRecordBuilder(allocator, schema)
	const images, size = 65, 1 << 20 // just past the library's default limit
	for range images {
		builder.Field(0).(*array.BinaryBuilder).Append(make([]byte, size))
	}
	path := filepath.Join(t.TempDir(), "file")
	file, err := os.Create(path)
	require.NoError(t, err)
	onePage := parquet.NewWriterProperties(parquet.WithDictionaryDefault(false), parquet.WithDataPageSize(1<<30), parquet.WithStats(false))
	w, err := pqarrow.NewFileWriter(schema, file, onePage, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Write(builder.NewRecordBatch()), w.Close()))
	total := 0
	require.NoError(t, ingest.Read(t.Context(), []string{path}, &ingest.Options{Data: "image"}, func(seq store.Sequence) error {
		total += len(seq.Data)
		return nil
	}))
	require.Equal(t, images*size, total)
}

func TestADamagedFileIsBadInput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for i, file := range sampleFiles(t) {
		options, refused := ingest.Options{Format: []ingest.Format{ingest.Parquet, ingest.Arrow, ingest.Arrow}[i]}, 0
		for at := range file {
			damaged := bytes.Clone(file)
			damaged[at] ^= 1 << (at % 5)
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			if _, err := read(path, options); err != nil {
				require.ErrorIs(t, err, store.ErrInvalid)
				refused++
			}
		}
		require.NotZero(t, refused)
		require.NoError(t, os.WriteFile(path, file[:len(file)-20], 0o600))
		_, err := read(path, options)
		require.ErrorIs(t, err, store.ErrInvalid)
	}
}

func TestPublicParquetMatchesItsExpectedCSV(t *testing.T) {
	dir := os.Getenv("SAMPLESTORE_DATA")
	if dir == "" {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	text, err := os.ReadFile(filepath.Join(dir, "parquet", "delta_binary_packed_expect.csv"))
	require.NoError(t, err)
	want, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	require.NoError(t, err)
	got, err := read(filepath.Join(dir, "parquet", "delta_binary_packed.parquet"), ingest.Options{})
	require.NoError(t, err)
	require.Len(t, got, len(want)-1)
	for i, seq := range got {
		var row map[string]json.Number
		require.NoError(t, json.Unmarshal(seq.Data, &row))
		for j, column := range want[0] {
			require.Equal(t, want[i+1][j], row[column].String())
		}
	}
}
