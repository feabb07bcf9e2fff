package ingest

import (
	"bytes"
	"math"
	"strconv"

	"github.com/samplestore/samplestore/store"
)

// maxLookahead bounds the bytes that are searched for a record whose data tells its layout.
const maxLookahead = 16 << 20

// jsonFields say where in a JSON record the parts of a sequence are.
type jsonFields struct {
	paths [fieldCount]string
	// binary marks the fields whose strings are base64, as a table's bytes are.
	binary [fieldCount]bool
}

// A jsonDecoder makes sequences of JSON records.
type jsonDecoder struct {
	jsonFields
	schema store.Schema
	dtype  dtype // of a tensor
	// afterNull says that the first record's data was null, and so told no layout.
	afterNull bool
}

// hasEmptyList reports whether a record's data is [], which could be a list of anything.
func (f *jsonFields) hasEmptyList(record []byte) bool {
	values, err := f.pick(record, new(arena))
	return err == nil && emptyList.Match(values[dataField])
}

// isIntegerList reports whether a JSON value is a list that holds nothing but integers.
func isIntegerList(value []byte) bool {
	return value[0] == '[' && len(bytes.Trim(value[1:], "0123456789-, \t\r\n")) == 1
}

// newJSONDecoder chooses the layout of the data by one record: the first, or the one after some empty lists.
func (r *reader) newJSONDecoder(fields jsonFields, first []byte, afterLists bool) (*jsonDecoder, error) {
	d := &jsonDecoder{jsonFields: fields, schema: store.Schema{Format: layoutJSON}}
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
	case d.binary[dataField]:
		d.schema.Format = layoutBytes
	case r.schema != nil && r.schema.Format == layoutTensor && data[0] == '[':
		d.dtype = dtypeNamed(r.schema.DType)
	case r.schema != nil && r.schema.Format == layoutJSON:
	case r.rawJSON, afterLists && data[0] == '"':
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
func (f *jsonFields) pick(line []byte, a *arena) (values [fieldCount][]byte, err error) {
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
		for i, path := range &f.paths {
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
	for i, path := range &f.paths {
		if path != "" && values[i] == nil {
			// The record may be a list, whose elements go by number.
			values[i] = lookup(line, path, a)
			if values[i] == nil {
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
		seq.Key = view(text)
		if len(text) == 0 {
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
	fields := jsonFields{paths: r.opts.fields()}
	switch {
	case !isJSONDocument(t.pending):
		return r.readJSONLines(t, fields)
	case r.opts.InPlace:
		return invalidf("--in-place needs one JSON record a line")
	}
	return r.readRows("JSON", documentRows(t), fields, t.interrupt)
}

func (r *reader) readJSONLines(t *text, fields jsonFields) error {
	first, line, err := t.findLine(func([]byte) bool { return true })
	if err != nil || first == nil {
		return err
	}
	schema, decode := r.exportDecoder(first, fields)
	if decode != nil && r.opts.InPlace {
		return afterLines(invalidf("an export that has keys and labels beside the data cannot be read in place; import a copy, or export as tar"), line)
	}
	if decode == nil {
		afterLists := fields.hasEmptyList(first)
		if afterLists {
			if first, line, err = t.findLine(func(record []byte) bool { return !fields.hasEmptyList(record) }); err != nil {
				return err
			}
		}
		d, err := r.newJSONDecoder(fields, first, afterLists)
		if err != nil {
			return afterLines(err, line)
		}
		schema, decode = d.schema, d.decode
	}
	if err := r.begin(schema); err != nil {
		return err
	}
	_, err = r.parseBlocks(t, lineParser{decode: decode, inPlace: r.opts.InPlace})
	return err
}

// findLine reads ahead for the first line that is not blank and is wanted, and returns it
// with its number. If none starts within maxLookahead, it returns the last that it tried.
func (t *text) findLine(wanted func(line []byte) bool) (line []byte, number int, err error) {
	for at, n := 0, t.lines+1; at < maxLookahead || line == nil; {
		start, end, next := lineAt(t.pending, at)
		switch whole := next > at && t.pending[next-1] == '\n'; {
		case !whole && len(t.pending)-at > maxTextRecordSize:
			return nil, 0, afterLines(tooLarge(maxTextRecordSize), n)
		case !whole && !t.atEOF:
			if err := t.fill(); err != nil {
				return nil, 0, err
			}
			continue
		case next == at:
			return line, number, nil
		case !isBlank(t.pending[start:end]):
			line, number = t.pending[start:end], n
			if wanted(line) {
				return line, number, nil
			}
		}
		at, n = next, n+1
	}
	return line, number, nil
}
