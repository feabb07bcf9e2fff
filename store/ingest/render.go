package ingest

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// AppendText appends a record as people would read it, with no final newline:
// text as it is, a CSV row or a WebDataset sample as a JSON object, a tensor as
// lists of numbers, and anything else in base64. That is one line, but for the
// CNTK Text Format: text that has a line break is shown as a JSON string.
// The result may hold control characters, which a terminal must be spared.
func AppendText(dst []byte, schema store.Schema, data []byte) []byte {
	switch schema.Format {
	case layoutLines, layoutJSON, layoutCTF:
		return append(dst, bytes.TrimSuffix(data, newline)...)
	case layoutTensor:
		if t, shape, ok := shapeOf(schema, data); ok {
			return appendTensor(dst, t, shape, data)
		}
	case layoutCSV, layoutWebDataset:
		if out, ok := appendJSONValue(dst, schema, data); ok {
			return out
		}
	default:
		if isText(data) && bytes.IndexByte(data, '\n') >= 0 {
			return jsontext.AppendQuoted(dst, data)
		} else if isText(data) {
			return append(dst, data...)
		}
	}
	return base64.StdEncoding.AppendEncode(dst, data)
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// AppendEnvelope appends a sequence as a JSON object on one line, with no final newline.
// Its members are "key", "label" if there is one, "samples", and "data". Data that
// JSON cannot show exactly is under "base64" instead.
func AppendEnvelope(dst []byte, schema store.Schema, seq store.Sequence) []byte {
	dst = jsontext.AppendQuoted(append(dst, `{"key":`...), []byte(seq.Key))
	if seq.Label != "" {
		dst = jsontext.AppendQuoted(append(dst, `,"label":`...), []byte(seq.Label))
	}
	dst = strconv.AppendInt(append(dst, `,"samples":`...), int64(max(seq.Samples, 1)), 10)
	if out, ok := appendJSONValue(append(dst, `,"data":`...), schema, seq.Data); ok {
		return append(out, '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `,"base64":"`...), seq.Data), `"}`...)
}

// appendJSONValue appends data as strict JSON, if decodeJSONValue can undo that.
func appendJSONValue(dst []byte, schema store.Schema, data []byte) ([]byte, bool) {
	switch schema.Format {
	case layoutJSON:
		return append(dst, data...), jsontext.IsStrictLine(data)
	case layoutTensor:
		t, shape, ok := shapeOf(schema, data)
		if !ok || !isPlain(t, data) {
			return dst, false
		}
		return appendTensor(dst, t, shape, data), true
	case layoutCSV:
		return appendRowObject(dst, schema.Columns, data)
	case layoutWebDataset:
		members, err := Members(nil, data)
		if err != nil || slices.ContainsFunc(members, func(m Member) bool { return !utf8.ValidString(m.Ext) }) {
			return dst, false
		}
		return appendObject(dst, len(members), func(dst []byte, i int) []byte {
			dst = append(jsontext.AppendQuoted(dst, []byte(members[i].Ext)), ':')
			if isText(members[i].Data) {
				return jsontext.AppendQuoted(dst, members[i].Data)
			}
			return append(base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), members[i].Data), `"}`...)
		}), true
	}
	if !isText(data) {
		return dst, false
	}
	return jsontext.AppendQuoted(dst, data), true
}

// A rowScratch is the memory in which a stored row is taken apart.
type rowScratch struct {
	row   row
	arena arena
}

var rowScratches = sync.Pool{New: func() any { return new(rowScratch) }}

func appendRowObject(dst []byte, columns []string, data []byte) ([]byte, bool) {
	s := rowScratches.Get().(*rowScratch)
	defer rowScratches.Put(s)
	s.arena.reset()
	err := storedDialect.scan(&s.row, data, true, &s.arena)
	if err != nil || s.row.size < len(data) || len(s.row.fields) != len(columns) || !utf8.Valid(data) {
		return dst, false
	}
	return appendObject(dst, len(columns), func(dst []byte, i int) []byte {
		return jsontext.AppendQuoted(append(jsontext.AppendQuoted(dst, []byte(columns[i])), ':'), s.row.fields[i])
	}), true
}

func appendObject(dst []byte, members int, member func(dst []byte, i int) []byte) []byte {
	dst = append(dst, '{')
	for i := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = member(dst, i)
	}
	return append(dst, '}')
}

// isPlain reports whether a tensor's values all have a spelling in JSON.
func isPlain(t dtype, data []byte) bool {
	t = t.part()
	if t.Kind != 'f' && t.Kind != 'b' {
		return true
	}
	for value := range slices.Chunk(data, t.Size) {
		if t.Kind == 'b' && value[0] > 1 || t.Kind == 'f' && (math.IsNaN(float(value)) || math.IsInf(float(value), 0)) {
			return false
		}
	}
	return true
}

func appendTensor(dst []byte, t dtype, shape []int, data []byte) []byte {
	if len(shape) == 0 {
		return t.appendValue(dst, data)
	}
	dst = append(dst, '[')
	for i := range shape[0] {
		if i > 0 {
			dst = append(dst, ',')
		}
		size := len(data) / shape[0]
		dst = appendTensor(dst, t, shape[1:], data[i*size:(i+1)*size])
	}
	return append(dst, ']')
}
