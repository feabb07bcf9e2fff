package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/samplestore/samplestore/store"
)

// A jsonDecoder makes sequences of JSON records.
type jsonDecoder struct {
	paths  [fieldCount]string
	schema store.Schema
	dtype  dtype // of a tensor
	// binary marks the fields whose strings are base64, as a table's bytes are.
	binary [fieldCount]bool
	// afterNull says that the first record's data was null, and so told no layout.
	afterNull bool
}

// isIntegerList reports whether a JSON value is a list that holds nothing but integers.
func isIntegerList(value []byte) bool {
	return value[0] == '[' && len(bytes.Trim(value[1:], "0123456789-, \t\r\n")) == 1
}

// newJSONDecoder chooses the layout of the data by the first record.
func (r *reader) newJSONDecoder(first []byte, binary [fieldCount]bool) (*jsonDecoder, error) {
	d := &jsonDecoder{paths: r.opts.fields(), schema: store.Schema{Format: layoutJSON}, binary: binary}
	values, err := d.pick(first, new(arena))
	if err != nil {
		return nil, err
	}
	switch data := values[dataField]; {
	case r.opts.DType != "":
		d.dtype = dtypeNamed(r.opts.DType)
	case data == nil:
	case r.opts.InPlace:
		return nil, invalidf("--in-place keeps whole JSON records, so it cannot take --data")
	case binary[dataField]:
		d.schema.Format = layoutBytes
	case r.schema != nil && r.schema.Format == layoutTensor && data[0] == '[':
		d.dtype = dtypeNamed(r.schema.DType)
	case r.schema != nil && r.schema.Format == layoutJSON:
	case r.rawJSON:
	case data[0] == 'n':
		d.afterNull = true
	case data[0] == '"':
		d.schema.Format = layoutText
	case isIntegerList(data):
		d.dtype = dtypeNamed("int32")
	}
	if d.dtype.parsable() {
		d.schema = listSchema(d.dtype)
	} else if d.schema.Format == layoutJSON && r.opts.Data != "" {
		d.schema.Attrs = map[string]string{partAttr: "true"}
	}
	return d, nil
}

// pick checks a record, and returns the values of the fields that were named.
func (d *jsonDecoder) pick(line []byte, a *arena) (values [fieldCount][]byte, err error) {
	err = scanJSON(line, func(quoted, value []byte) {
		if quoted == nil {
			return
		}
		name := quoted[1 : len(quoted)-1]
		for _, c := range name {
			if c == '\\' {
				name = unquote(quoted, a)
				break
			}
		}
		for i, path := range &d.paths {
			if path == "" || len(name) > len(path) || len(name) > 0 && name[0] != path[0] {
				continue
			}
			if found := descend(view(name), value, path, a); found != nil {
				values[i] = found
			}
		}
	})
	if err != nil {
		return values, err
	}
	for i, path := range &d.paths {
		if path != "" && values[i] == nil {
			// The record may be a list, whose elements go by number.
			if values[i] = lookup(line, path, a); values[i] == nil {
				return values, missingField(path, fieldNames(line))
			}
		}
	}
	return values, nil
}

func (d *jsonDecoder) decode(seq *store.Sequence, line []byte, a *arena) error {
	values, err := d.pick(line, a)
	if err != nil {
		return err
	}
	if values[dataField] == nil {
		values[dataField] = line
	}
	for i, value := range &values {
		if value == nil {
			continue
		}
		if err := d.set(seq, i, value, a); err != nil {
			return inField(err, d.paths[i])
		}
	}
	return nil
}

func (d *jsonDecoder) set(seq *store.Sequence, field int, value []byte, a *arena) (err error) {
	switch {
	case field == samplesField:
		seq.Samples, err = jsonSamples(value, a)
		return err
	case field == dataField && d.afterNull && (value[0] == '"' || isIntegerList(value) && bytes.ContainsAny(value, "0123456789")):
		return invalidf("the first record has null here, which cannot be stored beside %s; fill it in, or leave out --data", quote(value))
	case field == dataField && d.schema.Format == layoutJSON:
		seq.Data = value
		return nil
	case field == dataField && d.schema.Format == layoutTensor:
		if value[0] == '"' {
			value = unquote(value, a)
		}
		return d.dtype.decodeList(seq, value, a)
	case field == dataField && value[0] != '"':
		return invalidf("%s is not a string, as the first record's is", quote(value))
	}
	text, err := jsonScalar(value, a)
	if err == nil && d.binary[field] {
		text, err = decodeBase64(text, a)
	}
	if err != nil {
		return err
	}
	return setField(seq, field, text)
}

// setField sets a part of seq from its text.
func setField(seq *store.Sequence, field int, text []byte) (err error) {
	switch field {
	case keyField:
		if seq.Key = view(text); len(text) == 0 {
			return invalidf("the key is empty")
		}
	case labelField:
		seq.Label = view(text)
	case dataField:
		seq.Data = text
	case samplesField:
		seq.Samples, err = parseSamples(text)
	}
	return err
}

// jsonScalar returns the text of a string, number or boolean, and none for null or NaN,
// as data frames write a missing value. 3.0 is 3.
func jsonScalar(value []byte, a *arena) ([]byte, error) {
	switch value[0] {
	case '"':
		return unquote(value, a), nil
	case 'n', 'N':
		return nil, nil
	case '{', '[':
		return nil, invalidf("%s is not a string or a number; a path such as tags.0 or user.id picks a part", quote(value))
	}
	return trimZeroFraction(value), nil
}

// jsonSamples returns the sample count that a number, or the length of a list, gives.
func jsonSamples(value []byte, a *arena) (n int, err error) {
	switch value[0] {
	case '[':
		err = scanJSON(value, func(_, _ []byte) { n++ })
		return n, err
	case '"':
		value = unquote(value, a)
	}
	return parseSamples(value)
}

func parseSamples(text []byte) (int, error) {
	n, err := strconv.Atoi(view(trimZeroFraction(text)))
	if err != nil || n < 1 || n > math.MaxInt32 {
		return 0, invalidf("%s is not a sample count from 1 to %d", quote(text), math.MaxInt32)
	}
	return n, nil
}

func (r *reader) readJSON(t *text) error {
	if t.atEOF && emptyList.Match(t.pending) {
		return nil
	}
	if isJSONDocument(t.pending) {
		return r.readJSONDocument(t)
	}
	for {
		start, end, next := lineAt(t.pending, 0)
		first := t.pending[start:end]
		if isBlank(first) && next > 0 {
			t.skip(next)
			continue
		}
		schema, decode, err := r.jsonLineDecoder(first)
		if err != nil {
			return afterLines(err, t.lines+1)
		}
		if err := r.begin(schema); err != nil {
			return err
		}
		_, err = r.parseBlocks(t, lineParser{decode: decode, inPlace: r.opts.InPlace})
		return err
	}
}

func (r *reader) jsonLineDecoder(first []byte) (store.Schema, func(*store.Sequence, []byte, *arena) error, error) {
	if schema, ok := exportedSchema(first); ok && !r.opts.namesFields() {
		if r.opts.InPlace {
			return schema, nil, invalidf("an export with --json cannot be read in place; import a copy, or export as tar")
		}
		return schema, envelopeDecoder(schema), nil
	}
	d, err := r.newJSONDecoder(first, [fieldCount]bool{})
	if err != nil {
		return store.Schema{}, nil, err
	}
	return d.schema, d.decode, nil
}

var (
	emptyList      = regexp.MustCompile(`^\s*\[\s*\]\s*$`)
	listOfObjects  = regexp.MustCompile(`^\s*\[\s*\{`)
	indentedObject = regexp.MustCompile(`^\s*\{[ \t\r]*\n`)
)

// isJSONDocument reports whether head starts one list of objects, or objects that
// are spread over lines, rather than a record a line.
func isJSONDocument(head []byte) bool {
	first, rest, _ := bytes.Cut(bytes.TrimSpace(head), newline)
	start := head[:min(len(head), peekSize)]
	return indentedObject.Match(start) || listOfObjects.Match(start) && (len(rest) == 0 || !isJSON(first))
}

// readJSONDocument reads what isJSONDocument found. Each record is put on one line.
func (r *reader) readJSONDocument(t *text) error {
	if r.opts.InPlace {
		return invalidf("--in-place needs one JSON record a line")
	}
	r.from.hasLines = false
	source := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(t.pending), t.source), N: MaxTextRecordSize}
	stream := json.NewDecoder(source)
	isList := bytes.TrimSpace(t.pending)[0] == '['
	if isList {
		_, _ = stream.Token() // the bracket that was just seen
	}
	rows := rowReader{reader: r}
	var raw json.RawMessage
	var compact bytes.Buffer
	for stream.More() {
		compact.Reset()
		if err := stream.Decode(&raw); err != nil && source.N == 0 {
			return inRecord(tooLarge(MaxTextRecordSize), rows.count+1)
		} else if err != nil {
			return inRecord(damaged("JSON", err), rows.count+1)
		}
		if err := json.Compact(&compact, raw); err != nil {
			return err
		}
		if r.opts.Encoding != rawEncoding && !utf8.Valid(raw) {
			return inRecord(errNotUTF8(), rows.count+1)
		}
		if err := rows.add(compact.Bytes()); err != nil {
			return err
		}
		source.N = MaxTextRecordSize
	}
	if isList {
		if _, err := stream.Token(); err != nil {
			return damaged("JSON", err)
		}
	}
	if _, err := stream.Token(); err == nil {
		return invalidf("more JSON follows the list of records")
	} else if !errors.Is(err, io.EOF) {
		return damaged("JSON", err)
	}
	return nil
}

// A rowReader passes on JSON records that come one at a time.
type rowReader struct {
	reader  *reader
	binary  [fieldCount]bool
	decoder *jsonDecoder
	count   int
	arena   arena
	record  record
}

func (rr *rowReader) add(object []byte) (err error) {
	rr.count++
	if rr.decoder == nil {
		if rr.decoder, err = rr.reader.newJSONDecoder(object, rr.binary); err != nil {
			return inRecord(err, rr.count)
		}
		if err := rr.reader.begin(rr.decoder.schema); err != nil {
			return err
		}
	}
	rr.arena.reset()
	rr.record = record{at: rr.count}
	if err := rr.decoder.decode(&rr.record.Sequence, object, &rr.arena); err != nil {
		return inRecord(err, rr.count)
	}
	return rr.reader.add(&rr.record)
}
