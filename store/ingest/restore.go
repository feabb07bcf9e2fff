package ingest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"

	"github.com/samplestore/samplestore/store"
)

// exportMark is the member, in the first line of an export or in the comment of an
// exported archive, that holds the schema. An import that finds it restores the dataset.
const exportMark = "samplestore"

// appendExportMark appends the mark as the member of a JSON object.
func appendExportMark(dst []byte, schema store.Schema) []byte {
	encoded, _ := json.Marshal(schema) // strings and integers always encode
	return append(append(dst, `"`+exportMark+`":`...), encoded...)
}

func exportedSchema(object []byte) (schema store.Schema, ok bool) {
	if !bytes.Contains(object, []byte(`"`+exportMark+`"`)) || !isJSON(object) {
		return schema, false
	}
	mark := lookup(object, exportMark, new(arena))
	decoder := json.NewDecoder(bytes.NewReader(mark))
	decoder.DisallowUnknownFields()
	return schema, bytes.HasPrefix(mark, []byte("{")) && decoder.Decode(&schema) == nil
}

// exportDecoder returns the decoder that restores an export, or nil if first does not start one.
// A key, label or count that is named is taken from the record inside, as by the import that made
// the dataset. If that lacks the field, the lines are ordinary JSON records.
func (r *reader) exportDecoder(first []byte, fields jsonFields) (store.Schema, lineDecoder) {
	schema, ok := exportedSchema(first)
	if !ok || r.opts.Data != "" {
		return schema, nil
	}
	restore := envelopeDecoder(schema)
	if !r.opts.namesFields() {
		return schema, restore
	}
	for i, path := range fields.paths {
		if column := findColumn(schema.Columns, path); path != "" && column >= 0 {
			fields.paths[i] = schema.Columns[column]
		}
	}
	inner := &jsonDecoder{jsonFields: fields, schema: store.Schema{Format: layoutJSON}}
	decode := func(seq *store.Sequence, line []byte, a *arena) error {
		if err := restore(seq, line, a); err != nil {
			return err
		}
		data := seq.Data
		err := inner.decode(seq, a.keep(AppendText(*a, schema, data)), a)
		seq.Data = data
		return err
	}
	if !holdsObjects(schema) || decode(new(store.Sequence), first, new(arena)) != nil {
		return schema, nil
	}
	return schema, decode
}

// envelopeDecoder returns the inverse of AppendEnvelope.
func envelopeDecoder(schema store.Schema) lineDecoder {
	return func(seq *store.Sequence, line []byte, a *arena) error {
		var fault error
		hasData := false
		err := scanJSON(line, func(name, value []byte) {
			var err error
			switch view(name) {
			case `"key"`:
				err = new(jsonDecoder).set(seq, keyField, value, a)
			case `"label"`:
				err = new(jsonDecoder).set(seq, labelField, value, a)
			case `"samples"`:
				seq.Samples, err = parseSamples(value)
			case `"data"`:
				seq.Data, err = decodeJSONValue(schema, value, a)
				hasData = true
			case `"base64"`:
				seq.Data, err = decodeBase64(bytes.Trim(value, `"`), a)
				hasData = true
			}
			if fault == nil && err != nil {
				fault = inField(err, string(unquote(name, a)))
			}
		})
		if err == nil && !hasData {
			return missingField("data", fieldNames(line))
		}
		return cmp.Or(err, fault)
	}
}

func decodeBase64(text []byte, a *arena) ([]byte, error) {
	grown, err := base64.StdEncoding.AppendDecode(*a, text)
	if err != nil {
		return nil, invalidf("not base64: %w", err)
	}
	return a.keep(grown), nil
}

// decodeJSONValue is the inverse of appendJSONValue.
func decodeJSONValue(schema store.Schema, value []byte, a *arena) (data []byte, err error) {
	switch schema.Format {
	case layoutJSON:
		return value, nil
	case layoutTensor:
		t := dtypeNamed(schema.DType).part()
		if t.Size == 0 {
			return nil, errNotOf(schema)
		}
		out := []byte(*a)
		for number := range bytes.FieldsFuncSeq(value, func(r rune) bool { return r == '[' || r == ']' || r == ',' || r <= ' ' }) {
			if out, err = t.appendParsed(out, number); err != nil {
				return nil, err
			}
		}
		data = a.keep(out)
	case layoutCSV:
		var fields [][]byte
		_ = scanJSON(value, func(name, field []byte) {
			if name != nil && field[0] == '"' && len(fields) < len(schema.Columns) && view(unquote(name, a)) == schema.Columns[len(fields)] {
				fields = append(fields, unquote(field, a))
			} else {
				err = errNotOf(schema)
			}
		})
		data = a.keep(appendRow(*a, fields, false))
	case layoutWebDataset:
		data, err = decodeMembers(value, a)
	default:
		if value[0] != '"' {
			return nil, errNotOf(schema)
		}
		return unquote(value, a), nil
	}
	return data, cmp.Or(err, checkLayout(schema, data))
}

func decodeMembers(object []byte, a *arena) (data []byte, err error) {
	var members []Member
	_ = scanJSON(object, func(name, value []byte) {
		var contents []byte
		switch encoded := lookup(value, "base64", a); {
		case err != nil:
			return
		case name != nil && value[0] == '"':
			contents = unquote(value, a)
		case name != nil && encoded != nil:
			contents, err = decodeBase64(bytes.Trim(encoded, `"`), a)
		default:
			err = invalidf("%s is not a file of a WebDataset sample", quote(value))
			return
		}
		members = append(members, Member{string(unquote(name, a)), contents})
	})
	return a.keep(appendMembers(*a, members, nil)), err
}

// checkLayout checks that restored data is what the schema promises its readers.
func checkLayout(schema store.Schema, data []byte) error {
	ok := true
	switch schema.Format {
	case layoutTensor:
		_, _, ok = shapeOf(schema, data)
	case layoutCSV:
		fields, err := Fields(nil, data)
		ok = err == nil && len(fields) == len(schema.Columns)
	}
	if !ok {
		return errNotOf(schema)
	}
	return nil
}

func errNotOf(schema store.Schema) error {
	return invalidf("the record does not fit the export, which holds %s", describe(schema))
}
