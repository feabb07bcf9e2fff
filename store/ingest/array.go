package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

// ArrayOptions say how to read the numbers of an array, and how to store them.
// Each is the flag of "storectl array import" with its name.
type ArrayOptions struct {
	// Column is the field of a table or of JSON records that holds the numbers.
	Column string
	// Bins, if set, takes any numbers and stores their bins. Otherwise they must be integers.
	Bins *store.BinOptions
	// Form is that of [store.ArrayOptions], for an array that is not binned.
	Form intarray.Form

	// The rest are as in [Options].
	Format     Format
	Encoding   string
	Separator  byte
	HeaderLine int
	NoHeader   bool
	Columns    []string
	NoQuotes   bool
	Stdin      io.Reader
	Progress   func(done, total int64)
}

// ImportArray stores a file's numbers as a new array, all of them or none. The file is text with
// numbers separated by commas or white space, a .npy array (taken in C order), or a table or JSON
// records, where a list gives each of its elements. options may be nil.
func ImportArray(ctx context.Context, st *store.Store, name, path string, options *ArrayOptions) (Result, error) {
	o := cmp.Or(options, &ArrayOptions{})
	if o.Bins != nil && o.Form != intarray.Auto {
		return Result{}, invalidf("give --bins or --form, not both")
	}
	s := &arraySink{}
	var err error
	var writer interface {
		CommitContext(context.Context) error
		Abort() error
	}
	if o.Bins != nil {
		var bins *store.BinWriter
		bins, err = st.CreateBinnedArray(name, o.Bins)
		s.binned, writer = bins, bins
	} else {
		s.plain, err = st.CreateArray(name, &store.ArrayOptions{Form: o.Form})
		writer = s.plain
	}
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = writer.Abort() }()
	result, err := s.read(ctx, path, o)
	if err == nil {
		err = writer.CommitContext(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// read passes all the numbers of a file to the sink's writer.
func (s *arraySink) read(ctx context.Context, path string, o *ArrayOptions) (Result, error) {
	r := &reader{ctx: ctx, sink: s, rawJSON: true, opts: &Options{
		Data: o.Column, Format: o.Format, Encoding: o.Encoding, Separator: o.Separator, HeaderLine: o.HeaderLine,
		NoHeader: o.NoHeader, Columns: o.Columns, NoQuotes: o.NoQuotes, Stdin: o.Stdin, Progress: o.Progress,
	}}
	s.column, s.noHeader = o.Column, o.NoHeader
	if err := r.opts.check(); err != nil {
		return Result{}, err
	}
	if err := r.readAll([]string{path}); err != nil {
		return Result{}, err
	}
	if err := s.flush(); err != nil {
		return Result{}, err
	}
	if s.total.found() { // which may be chance, so the value is kept
		r.notef("the last value, %s, is the sum of the others; if that row is a total, remove it and import again",
			strconv.FormatFloat(s.total.last, 'f', -1, 64))
	}
	return Result{Format: cmp.Or(r.format, Lines), Added: s.count, Notes: r.notes}, nil
}

// An arraySink passes numbers to one of its two writers, a batch at a time.
type arraySink struct {
	plain  *store.ArrayWriter
	binned interface{ Append(...float64) error }

	column   string
	noHeader bool
	schema   store.Schema
	dtype    dtype

	floats          []float64
	ints            []int64 // uint64 in disguise if huge is set
	negatives, huge bool    // some value so far is below 0, or beyond int64
	count           int
	total           totalCheck
}

const arrayBatch = 4096

func (s *arraySink) flush() error {
	floats, ints := s.floats, s.ints
	s.floats, s.ints, s.count = floats[:0], ints[:0], s.count+len(floats)+len(ints)
	if s.column != "" {
		for _, v := range floats {
			s.total.add(v)
		}
		for _, v := range ints {
			s.total.add(float64(v))
		}
	}
	switch {
	case s.binned != nil:
		return s.binned.Append(floats...)
	case !s.huge:
		return store.AppendArray(s.plain, ints)
	}
	unsigned := make([]uint64, len(ints))
	for i, v := range ints {
		unsigned[i] = uint64(v)
	}
	return store.AppendArray(s.plain, unsigned)
}

func (s *arraySink) begin(_ origin, schema store.Schema) error {
	s.schema, s.dtype = schema, dtypeNamed(schema.DType)
	switch {
	case schema.Format == layoutCSV && len(schema.Columns) > 1:
		return invalidf("give --column; the columns are %s", list(schema.Columns))
	case schema.Format == layoutCSV && len(schema.Columns) == 1 && !s.noHeader && strings.ContainsFunc(schema.Columns[0], unicode.IsDigit):
		return invalidf("%s is not a number; if it is a header, name the column with --column", quote(schema.Columns[0]))
	case s.dtype.Kind == 'c':
		return invalidf("an array cannot hold complex numbers")
	case schema.Format == layoutCTF, schema.Format == layoutWebDataset:
		return invalidf("it holds %s, not a list of numbers", describe(schema))
	}
	return nil
}

func (s *arraySink) add(rec *record) (err error) {
	switch data := rec.Data; {
	case s.schema.Format == layoutTensor:
		for ; len(data) > 0 && err == nil; data = data[s.dtype.Size:] {
			err = s.addBinary(data[:s.dtype.Size])
		}
	case s.schema.Format != layoutJSON:
		err = s.addText(bytes.TrimSpace(data))
	case s.column == "" && data[0] == '{':
		return invalidf("give --column; the columns are %s", list(fieldNames(data)))
	default:
		err = s.addJSON(data)
	}
	if err != nil && s.column != "" {
		return inField(err, s.column)
	}
	return err
}

func (s *arraySink) addJSON(value []byte) (err error) {
	if value[0] != '[' {
		return s.addText(value)
	}
	broken := scanJSON(value, func(_, element []byte) {
		if err == nil {
			err = s.addJSON(element)
		}
	})
	return cmp.Or(err, broken)
}

// addRows takes many rows of a tensor at once. They follow the given number of rows.
func (s *arraySink) addRows(data []byte, rowSize, first int) error {
	for at, size := 0, s.dtype.Size; at < len(data); at += size {
		if err := s.addBinary(data[at : at+size]); err != nil {
			return inRecord(err, first+at/rowSize+1)
		}
	}
	return nil
}

func (s *arraySink) addBinary(value []byte) error {
	switch s.dtype.Kind {
	case 'i':
		return s.addInt(signed(value))
	case 'f':
		return s.addFloat(float(value), nil)
	case 'b':
		return s.addUint(min(word(value), 1))
	default:
		return s.addUint(word(value))
	}
}

var missingSpellings = []string{"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}

// addText takes one value, in quotes or not.
func (s *arraySink) addText(text []byte) error {
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		text = bytes.TrimSpace(text[1 : len(text)-1])
	}
	if whole := bytes.TrimPrefix(trimZeroFraction(text), []byte("+")); isInteger(whole) && !bytes.HasPrefix(text, []byte("+-")) {
		if v, err := strconv.ParseInt(view(whole), 10, 64); err == nil {
			return s.addInt(v)
		}
		if v, err := strconv.ParseUint(view(whole), 10, 64); err == nil {
			return s.addUint(v)
		}
		if s.binned == nil {
			return invalidf("%s does not fit 64 bits", quote(text))
		}
	}
	// ParseFloat also takes Go's own spellings, 0x1p4 and 1_0, which no table means.
	if v, err := strconv.ParseFloat(view(text), 64); err == nil && !bytes.ContainsAny(text, "xX_") {
		return s.addFloat(v, text)
	} else if errors.Is(err, strconv.ErrRange) {
		return invalidf("%s does not fit 64 bits", quote(text))
	}
	switch lower := strings.ToLower(view(text)); {
	case slices.Contains(missingSpellings, lower):
		return s.addFloat(math.NaN(), text)
	case lower == "true":
		return s.addInt(1)
	case lower == "false":
		return s.addInt(0)
	case strings.ContainsAny(lower, "0123456789") && strings.Trim(lower, "0123456789+-.,\"' \u00a0\u202f") == "":
		return invalidf("%s is not a plain number; write it with a decimal point and no thousands separator", quote(text))
	}
	return invalidf("%s is not a number", quote(text))
}

// addFloat takes a value that may be missing or a fraction. text is its spelling, if it has one.
func (s *arraySink) addFloat(v float64, text []byte) error {
	const exactBelow = 1 << 53
	switch {
	case s.binned != nil:
		s.floats = append(s.floats, v)
		if len(s.floats) == arrayBatch {
			return s.flush()
		}
		return nil
	case math.IsNaN(v):
		return invalidf("a value is missing; only an array with --bins can have missing values")
	case v == math.Trunc(v) && math.Abs(v) < exactBelow:
		return s.addInt(int64(v))
	case text == nil:
		text = strconv.AppendFloat(nil, v, 'g', -1, 64)
	}
	if v == math.Trunc(v) && !math.IsInf(v, 0) {
		return invalidf("%s is a float too large to stand for one integer; --bins takes any number", quote(text))
	}
	return invalidf("%s is not an integer; --bins takes any number", quote(text))
}

func (s *arraySink) addInt(v int64) error {
	if s.binned != nil {
		return s.addFloat(float64(v), nil)
	}
	s.negatives = s.negatives || v < 0
	return s.addBits(v)
}

func (s *arraySink) addUint(v uint64) error {
	if s.binned != nil {
		return s.addFloat(float64(v), nil)
	}
	s.huge = s.huge || v > math.MaxInt64
	return s.addBits(int64(v))
}

func (s *arraySink) addBits(v int64) error {
	if s.negatives && s.huge {
		return invalidf("an array cannot hold both negative values and values above %d", int64(math.MaxInt64))
	}
	s.ints = append(s.ints, v)
	if len(s.ints) == arrayBatch {
		return s.flush()
	}
	return nil
}
