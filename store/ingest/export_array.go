package ingest

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

// ExportArray writes an array as Lines (the default), a value each; as JSONL, an object with
// "index" and "value" each; as CSV, with a header; or as NPY, of int64 or, if need be, uint64.
func ExportArray(ctx context.Context, w io.Writer, a *store.Array, format Format) error {
	var out []byte
	switch format {
	case "", Lines, JSONL:
	case CSV:
		out = append(out, "value\n"...)
	case NPY:
		name := "int64"
		if greatest, ok := a.Stats().Max.(uint64); ok && int64(greatest) < 0 {
			name = "uint64"
		}
		out = appendNPYHeader(out, dtypeNamed(name), []int{a.Len()})
	default:
		return invalidf("an array cannot be written as %q; the formats are %s", format, list([]Format{Lines, JSONL, CSV, NPY}))
	}
	if _, err := w.Write(out); err != nil {
		return err
	}
	first := 0
	for page, err := range a.Pages() {
		switch {
		case err != nil:
		case page.Signed():
			out, err = appendPage(out[:0], page, first, format, strconv.AppendInt)
		default:
			out, err = appendPage(out[:0], page, first, format, strconv.AppendUint)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			_, err = w.Write(out)
		}
		if err != nil {
			return err
		}
		first += page.Len()
	}
	return nil
}

func appendPage[T int64 | uint64](out []byte, page intarray.Array, first int, format Format, spell func([]byte, T, int) []byte) ([]byte, error) {
	all, err := intarray.All[T](page)
	if err != nil {
		return nil, err
	}
	switch format {
	case NPY:
		for _, v := range all {
			out = binary.LittleEndian.AppendUint64(out, uint64(v))
		}
	case JSONL:
		for i, v := range all {
			out = strconv.AppendInt(append(out, `{"index":`...), int64(first+i), 10)
			out = append(spell(append(out, `,"value":`...), v, 10), "}\n"...)
		}
	default:
		for _, v := range all {
			out = append(spell(out, v, 10), '\n')
		}
	}
	return out, nil
}
