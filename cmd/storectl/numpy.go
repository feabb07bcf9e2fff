package main

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

// The Python package names a reservoir's codec after its samples' type and shape, as in
// "numpy ('<f4', (3, 4))" or "numpy ([('state', '<f4', (4,)), ('reward', '<f4')], ())".
var (
	numpyArray  = regexp.MustCompile(`^numpy \(` + numpyType + `, ` + numpyShape + `\)$`)
	numpyRecord = regexp.MustCompile(`^numpy \(\[(.*)\], \(\)\)$`)
	numpyField  = regexp.MustCompile(`^\('([^'"\\\pC]+)', ` + numpyType + `(?:, ` + numpyShape + `)?\)(?:, |$)`)
)

const (
	numpyType  = `'[<|]([biuf])([1248])'`
	numpyShape = `\(([-\d, ]*)\)`
)

// A field is one member of a NumPy record.
type field struct {
	name   string
	schema store.Schema
	size   int // in bytes
}

// numpyTensor returns the schema of a kind, a width and a shape as NumPy spells them, and the bytes of one value.
// The size is 0 for a shape that is not fixed, or that no sample can have.
func numpyTensor(kind, width, shape string) (schema store.Schema, size int) {
	size = int(width[0] - '0')
	schema = store.Schema{Format: "tensor", DType: codec.ElementOf(kind[0], size).Name}
	for extent := range strings.FieldsSeq(strings.ReplaceAll(shape, ",", " ")) {
		n, err := strconv.Atoi(extent)
		if err != nil || n < 0 || n > store.MaxDataSize/max(size, 1) {
			size = 0
		}
		schema.Shape, size = append(schema.Shape, n), size*n
	}
	return schema, size
}

// numpyFields returns the fields of a codec of records, or nil unless they are all numbers or arrays of numbers.
func numpyFields(codec string) (fields []field) {
	record := numpyRecord.FindStringSubmatch(codec)
	if record == nil {
		return nil
	}
	for rest := record[1]; rest != ""; {
		match := numpyField.FindStringSubmatch(rest)
		if match == nil {
			return nil
		}
		schema, size := numpyTensor(match[2], match[3], match[4])
		if size == 0 {
			return nil
		}
		fields, rest = append(fields, field{match[1], schema, size}), rest[len(match[0]):]
	}
	return fields
}

// appendRecordJSON appends a NumPy record as a JSON object, and reports whether the data has just those fields.
func appendRecordJSON(dst []byte, fields []field, data []byte) ([]byte, bool) {
	separator := `{"`
	for _, f := range fields {
		if f.size > len(data) {
			return dst, false
		}
		dst = append(append(append(dst, separator...), f.name...), `":`...)
		dst, data, separator = ingest.AppendText(dst, f.schema, data[:f.size]), data[f.size:], `,"`
	}
	return append(dst, '}'), len(data) == 0
}
