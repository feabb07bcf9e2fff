package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"unicode/utf8"
)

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
	source := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(t.pending), t.source), N: maxTextRecordSize}
	stream := json.NewDecoder(source)
	isList := bytes.TrimSpace(t.pending)[0] == '['
	if isList {
		_, _ = stream.Token() // the bracket that was just seen
	}
	rows := rowReader{reader: r, fields: jsonFields{paths: r.opts.fields()}}
	var raw json.RawMessage
	var compact bytes.Buffer
	for stream.More() {
		compact.Reset()
		if err := stream.Decode(&raw); err != nil && source.N == 0 {
			return inRecord(tooLarge(maxTextRecordSize), rows.count+1)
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
		source.N = maxTextRecordSize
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
	return rows.flush()
}

// A rowReader passes on JSON records that come one at a time. It must end with flush.
type rowReader struct {
	reader  *reader
	fields  jsonFields
	decoder *jsonDecoder
	count   int
	// held are the first records, while none tells the layout of the data.
	held     [][]byte
	heldSize int
	arena    arena
	record   record
}

func (rr *rowReader) add(object []byte) error {
	if rr.count++; rr.decoder != nil {
		return rr.pass(object, rr.count)
	}
	rr.held, rr.heldSize = append(rr.held, bytes.Clone(object)), rr.heldSize+len(object)
	if rr.heldSize < maxLookahead && rr.fields.hasEmptyList(object) {
		return nil
	}
	return rr.flush()
}

// flush chooses the layout by the last of the held records, and passes them on.
func (rr *rowReader) flush() (err error) {
	held := rr.held
	if rr.held = nil; held == nil {
		return nil
	}
	if rr.decoder, err = rr.reader.newJSONDecoder(rr.fields, held[len(held)-1], len(held) > 1); err != nil {
		return inRecord(err, len(held))
	}
	err = rr.reader.begin(rr.decoder.schema)
	for i := 0; i < len(held) && err == nil; i++ {
		err = rr.pass(held[i], i+1)
	}
	return err
}

func (rr *rowReader) pass(object []byte, at int) error {
	rr.arena.reset()
	rr.record = record{at: at}
	if err := rr.decoder.decode(&rr.record.Sequence, object, &rr.arena); err != nil {
		return inRecord(err, at)
	}
	return rr.reader.add(&rr.record)
}
