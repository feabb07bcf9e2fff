package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

// ArrayOptions say how to read the numbers of an array, and how to store them.
type ArrayOptions struct {
	// Input says how to read the file. Its Data names the column of a table or of JSON records.
	// What concerns datasets, such as keys and labels, must not be set.
	Input Options
	// Bins, if set, takes any numbers and stores their bins. Otherwise they must be integers.
	Bins *store.BinOptions
	// Form is that of [store.ArrayOptions], for an array that is not binned.
	Form intarray.Form
}

// ImportArray stores a file's numbers as a new array, all of them or none. The file is text with
// numbers separated by commas or white space, a .npy array (taken in C order), or a table or JSON
// records, where a list gives each of its elements. The notes tell of rows that were left out or look like a total.
func ImportArray(ctx context.Context, st *store.Store, name, path string, options *ArrayOptions) (notes []string, err error) {
	o := *cmp.Or(options, &ArrayOptions{})
	if err := o.check(); err != nil {
		return nil, err
	}
	s := &arraySink{column: o.Input.Data, noHeader: o.Input.NoHeader}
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
		return nil, err
	}
	defer func() { _ = writer.Abort() }()
	r := &reader{ctx: ctx, opts: &o.Input, sink: s, rawJSON: true}
	if err := r.readAll([]string{path}); err != nil {
		return nil, err
	}
	if err := s.finish(r); err != nil {
		return nil, err
	}
	return r.notes, writer.CommitContext(ctx)
}

func (o *ArrayOptions) check() error {
	in := &o.Input
	switch {
	case in.Key+in.Label+in.Samples+in.DType != "", len(in.KeyFiles)+len(in.LabelFiles) > 0, in.Append, in.InPlace, in.ChunkSize != 0:
		return invalidf("an array has only values, so the options for datasets do not apply")
	case o.Bins != nil && o.Form != intarray.Auto:
		return invalidf("give --bins or --form, not both")
	}
	return in.check()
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
	total           totalCheck
}

const arrayBatch = 4096

// A totalCheck notices a column that ends with its own sum, as one from a spreadsheet often does.
type totalCheck struct {
	before, last float64
	nonzero      int
}

func (c *totalCheck) add(v float64) {
	if c.before, c.last = c.before+c.last, 0; v != 0 && !math.IsNaN(v) {
		c.last, c.nonzero = v, c.nonzero+1
	}
}

func (c *totalCheck) found() bool {
	const enoughValues, rounding = 4, 1e-9
	return c.nonzero >= enoughValues && math.Abs(c.before-c.last) < rounding*math.Abs(c.last)
}

// finish passes on the last numbers. A sum may be chance, so it is kept and noted.
func (s *arraySink) finish(r *reader) error {
	err := s.flush()
	if s.total.found() {
		r.notef("the last value, %s, is the sum of the others; if that row is a total, remove it and import again",
			strconv.FormatFloat(s.total.last, 'f', -1, 64))
	}
	return err
}

func (s *arraySink) flush() error {
	floats, ints := s.floats, s.ints
	s.floats, s.ints = floats[:0], ints[:0]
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
	case s.dtype.kind == 'c':
		return invalidf("an array cannot hold complex numbers")
	case schema.Format == layoutCTF, schema.Format == layoutWebDataset:
		return invalidf("it holds %s, not a list of numbers", describe(schema))
	}
	return nil
}

func (s *arraySink) add(rec *record) (err error) {
	switch data := rec.Data; {
	case s.schema.Format == layoutTensor:
		for ; len(data) > 0 && err == nil; data = data[s.dtype.size:] {
			err = s.addBinary(data[:s.dtype.size])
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
	for at, size := 0, s.dtype.size; at < len(data); at += size {
		if err := s.addBinary(data[at : at+size]); err != nil {
			return inRecord(err, first+at/rowSize+1)
		}
	}
	return nil
}

func (s *arraySink) addBinary(value []byte) error {
	switch s.dtype.kind {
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
		if s.floats = append(s.floats, v); len(s.floats) == arrayBatch {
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
	if s.ints = append(s.ints, v); len(s.ints) == arrayBatch {
		return s.flush()
	}
	return nil
}
