package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// A sinkFunc is a sink that needs no more than each record and its schema.
type sinkFunc struct {
	each   func(schema store.Schema, rec *record) error
	schema store.Schema
}

func (s *sinkFunc) begin(_ origin, schema store.Schema) error { s.schema = schema; return nil }
func (s *sinkFunc) add(rec *record) error                     { return s.each(s.schema, rec) }

// Read passes the sequences in the files to a function, in order, and stores nothing.
// Each is valid during the call only. Its Key is empty unless the file gives one.
// The options that concern a dataset are refused. options may be nil.
func Read(ctx context.Context, paths []string, options *Options, each func(store.Sequence) error) error {
	opts := cmp.Or(options, &Options{})
	if opts.Append || opts.InPlace || opts.ChunkSize != 0 || len(opts.Keys)+len(opts.Labels) > 0 {
		return invalidf("Append, InPlace, ChunkSize, Keys and Labels are for Import")
	}
	if err := opts.check(); err != nil {
		return err
	}
	r := &reader{ctx: ctx, opts: opts, sink: &sinkFunc{each: func(_ store.Schema, rec *record) error { return each(rec.Sequence) }}}
	return r.readAll(paths)
}

// sideFiles give a key or a label for each record, from files of their own.
// A nil one stands for no files.
type sideFiles struct {
	what  string // "keys" or "labels"
	paths []string
	pull  func() (string, error, bool)
	stop  func()
	taken int

	line int // of the latest value, or 0 if its file has no lines
	// inStep says that the first value of this file was on the same line as its record;
	// slipped, that a later one was not.
	inStep, slipped bool
}

var errStopped = errors.New("stopped")

func openSideFiles(ctx context.Context, what string, paths []string, main *Options) *sideFiles {
	if len(paths) == 0 {
		return nil
	}
	s := &sideFiles{what: what, paths: paths}
	s.pull, s.stop = iter.Pull2(func(yield func(string, error) bool) {
		var text []byte
		var r *reader
		each := func(schema store.Schema, rec *record) error {
			text = append(text[:0], bytes.TrimSpace(rec.Data)...)
			if schema.Format == layoutTensor {
				t := dtypeNamed(schema.DType)
				if len(rec.Data) != t.Size {
					return invalidf("%s need one value in each row, and these rows have shape %v", what, schema.Shape)
				}
				text = text[:0]
				if t.Kind != 'f' || !math.IsNaN(float(rec.Data)) { // NaN is a missing value
					text = t.appendValue(text, rec.Data)
				}
			}
			s.line = 0
			if r.from.hasLines {
				s.line = rec.at
			}
			if len(text) == 0 && what == "keys" {
				return invalidf("the key is empty")
			}
			if !yield(view(text), nil) {
				return errStopped
			}
			return nil
		}
		for _, path := range paths {
			r = &reader{ctx: ctx, opts: &Options{Stdin: main.Stdin}, sink: &sinkFunc{each: each}, onlyLines: true}
			if err := r.readAll([]string{path}); err != nil {
				if !errors.Is(err, errStopped) {
					yield("", err)
				}
				return
			}
		}
	})
	return s
}

// next returns the value for the record at the given place. It is valid until the next call.
func (s *sideFiles) next(at int) (string, error) {
	value, err, ok := s.pull()
	if !ok {
		return "", invalidf("the %s in %s end after %d, and the records go on", s.what, strings.Join(s.paths, ", "), s.taken)
	}
	s.taken++
	return value, cmp.Or(err, s.checkStep(at))
}

// checkStep refuses files that go line by line but have their blank lines in different
// places: the counts would agree, and the values between would go to the wrong records.
func (s *sideFiles) checkStep(at int) error {
	switch {
	case at == 1 || s.line == 1:
		s.inStep, s.slipped = at == s.line, false
	case at != s.line:
		s.slipped = true
	case s.inStep && s.slipped:
		return invalidf("above here, the blank lines of this file and of the %s in %s are in different places; "+
			"fill them in, or remove the same lines from both", s.what, strings.Join(s.paths, ", "))
	}
	return nil
}

// finish checks that no value is left over.
func (s *sideFiles) finish() error {
	if s == nil {
		return nil
	}
	for total := s.taken; ; total++ {
		switch _, err, ok := s.pull(); {
		case err != nil:
			return err
		case !ok && total > s.taken:
			return inFile(invalidf("there are %d %s for %s", total, s.what, count(s.taken, "record")), strings.Join(s.paths, ", "))
		case !ok:
			return nil
		}
	}
}

func (s *sideFiles) close() {
	if s != nil {
		s.stop()
	}
}
