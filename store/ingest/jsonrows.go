package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
)

// This file reads JSON records that do not come a line each. It puts them on
// lines, and so hands them to the reader of JSON Lines.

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

// documentRows yields the records of what isJSONDocument found, each without white space.
func documentRows(t *text) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		source := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(t.pending), t.source), N: maxTextRecordSize}
		stream := json.NewDecoder(source)
		isList := bytes.TrimSpace(t.pending)[0] == '['
		if isList {
			_, _ = stream.Token() // the bracket that was just seen
		}
		var raw json.RawMessage
		var compact bytes.Buffer
		for ; stream.More(); source.N = maxTextRecordSize {
			err := stream.Decode(&raw)
			compact.Reset()
			if err == nil {
				err = json.Compact(&compact, raw)
			} else if source.N == 0 {
				err = tooLarge(maxTextRecordSize)
			}
			if !yield(compact.Bytes(), err) {
				return
			}
		}
		if err := checkDocumentEnd(stream, isList); err != nil {
			yield(nil, err)
		}
	}
}

func checkDocumentEnd(stream *json.Decoder, isList bool) error {
	if isList {
		if _, err := stream.Token(); err != nil {
			return err
		}
	}
	if _, err := stream.Token(); err == nil {
		return invalidf("more JSON follows the list of records")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// readRows reads the records of the file that what names. interrupt ends a wait for them.
func (r *reader) readRows(what string, rows iter.Seq2[[]byte, error], fields jsonFields, interrupt func()) error {
	r.from.hasLines = false
	next, stop := iter.Pull2(func(yield func([]byte, error) bool) {
		var lines []byte
		count := 0
		for row, err := range rows {
			count++
			if err != nil {
				yield(nil, inRecord(damaged(what, err), count))
				return
			}
			lines = append(append(lines, row...), '\n')
			if len(lines) >= peekSize {
				if !yield(lines, nil) {
					return
				}
				lines = lines[:0]
			}
		}
		yield(lines, io.EOF)
	})
	defer stop()
	err := r.readJSONLines(&text{source: &pullReader{next: next}, interrupt: interrupt}, fields)
	return amend(err, func(e *InputError) {
		if e.Record == 0 {
			e.Record = e.Line
		}
		e.Line = 0
	})
}

// A pullReader reads the pieces that next gives, of which the last comes with an error.
type pullReader struct {
	next func() ([]byte, error, bool)
	rest []byte
	err  error
}

func (p *pullReader) Read(dst []byte) (int, error) {
	if len(p.rest) == 0 && p.err == nil {
		p.rest, p.err, _ = p.next()
	}
	if len(p.rest) == 0 {
		return 0, p.err
	}
	n := copy(dst, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}
