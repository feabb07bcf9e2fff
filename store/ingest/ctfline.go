package ingest

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// maxCTFStreams bounds the samples on one line of the CNTK Text Format.
const maxCTFStreams = 1024

// A ctfSample is one stream's part of a line.
type ctfSample struct{ name, values []byte }

// ctfID returns the id that starts a line, as it is written. It may be empty.
func ctfID(line []byte) []byte {
	i := 0
	for i < len(line) && line[i] > ' ' && line[i] != '|' {
		i++
	}
	return line[:i]
}

// ctfKey returns the key that an id stands for: a number has no leading zeros.
func ctfKey(id []byte) []byte {
	if len(id) > 1 && id[0] == '0' && jsontext.SkipDigits(id, 0) == len(id) {
		for len(id) > 1 && id[0] == '0' {
			id = id[1:]
		}
	}
	return id
}

// appendCTFSamples appends the samples in what follows a line's id. Comments are left out.
func appendCTFSamples(samples []ctfSample, rest []byte) ([]ctfSample, error) {
	i := jsontext.SkipSpace(rest, 0)
	if i < len(rest) && rest[i] != '|' {
		return samples, invalidf("expected | and a stream's name, and found %s", quote(rest[i:]))
	}
	for first := len(samples); i < len(rest); {
		start := i + 1
		i = nextPipe(rest, start)
		part := rest[start:i]
		if len(part) > 0 && part[0] == '#' {
			continue
		}
		name := ctfID(part)
		if len(name) == 0 {
			return samples, invalidf("a stream's name, or # for a comment, must follow | at once")
		}
		if findCTFSample(samples[first:], view(name)) >= 0 {
			return samples, inField(invalidf("the stream is on this line twice"), string(name))
		}
		if len(samples)-first == maxCTFStreams {
			return samples, invalidf("the line has more than the limit of %d streams", maxCTFStreams)
		}
		samples = append(samples, ctfSample{})
		sample := &samples[len(samples)-1]
		sample.name, sample.values = name, part[len(name):]
	}
	return samples, nil
}

// nextPipe returns the index of the first | in line[i:], or len(line). Samples are
// mostly so short that a word at a time beats a call of bytes.IndexByte.
func nextPipe(line []byte, i int) int {
	const eachByte = 0x0101010101010101
	for ; i+8 <= len(line); i += 8 {
		w := binary.LittleEndian.Uint64(line[i:]) ^ '|'*eachByte
		if found := (w - eachByte) &^ w & (0x80 * eachByte); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(line) && line[i] != '|' {
		i++
	}
	return i
}

func findCTFSample(samples []ctfSample, name string) int {
	for i := range samples {
		if other := samples[i].name; len(other) == len(name) && other[len(other)-1] == name[len(name)-1] && view(other) == name {
			return i
		}
	}
	return -1
}

// nextCTFValue reads the value at or after values[i], and returns the index after
// it. index is empty for a dense value, and number is empty at the end.
func nextCTFValue(values []byte, i int) (index, number []byte, next int, err error) {
	start := jsontext.SkipSpace(values, i)
	i = start
	if i == len(values) {
		return nil, nil, i, nil
	}
	if colon := jsontext.SkipDigits(values, i); colon > i && colon < len(values) && values[colon] == ':' {
		index, i = values[i:colon], colon+1
	}
	digits := i
	if i < len(values) && (values[i] == '-' || values[i] == '+') {
		digits++
	}
	end := jsontext.SkipDigits(values, digits)
	ok := end > digits
	if end < len(values) && values[end] == '.' {
		end = jsontext.SkipDigits(values, end+1)
	}
	if ok && values[end-1] != '.' {
		end = jsontext.SkipExponent(values, end)
	}
	if !ok || end < 0 || end < len(values) && !isSpace(values[end]) {
		return nil, nil, i, invalidf("%s is not a number or an index:number pair", quote(ctfID(values[start:])))
	}
	return index, values[i:end], end, nil
}

// checkCTFValues checks that values are all numbers, or all index:number pairs.
func checkCTFValues(values []byte) error {
	for i, dense, sparse := 0, false, false; ; {
		index, number, next, err := nextCTFValue(values, i)
		if len(number) == 0 {
			return err
		}
		i, dense, sparse = next, dense || index == nil, sparse || index != nil
		if dense && sparse {
			return invalidf("the sample mixes plain numbers with index:number pairs")
		}
	}
}

// A CTFStream describes one stream of the CNTK Text Format, which has no schema of its own.
type CTFStream struct {
	Name   string // as the file writes it
	Dim    int
	Sparse bool
}

// CTFValues are the samples of one stream in one sequence.
type CTFValues[T float32 | float64] struct {
	Samples int
	// Values has Dim values for each sample of a dense stream, padded with zeros.
	Values []T
	// Sample i of a sparse stream is Values[Offsets[i]:Offsets[i+1]], at the same part of Indices.
	Indices, Offsets []int
}

// ParseCTF reads one stream from a record of the CNTK Text Format into dst, whose
// memory it reuses. A record in which the stream has no sample is an error.
// The line of an [*InputError] counts from the record's first.
func ParseCTF[T float32 | float64](dst *CTFValues[T], data []byte, stream CTFStream) error {
	const mostDim = 1 << 28
	if stream.Name == "" || stream.Dim < 1 || stream.Dim > mostDim && !stream.Sparse {
		return invalidf("a stream needs a name, and a dimension that is from 1 to %d if it is dense", mostDim)
	}
	*dst = CTFValues[T]{Values: dst.Values[:0], Indices: dst.Indices[:0], Offsets: dst.Offsets[:0]}
	if stream.Sparse {
		dst.Offsets = append(dst.Offsets, 0)
	}
	var room [8]ctfSample
	at := 0
	for line := range bytes.Lines(data) {
		at++
		samples, err := appendCTFSamples(room[:0], line[len(ctfID(line)):])
		if i := findCTFSample(samples, stream.Name); err == nil && i >= 0 {
			err = inField(dst.add(samples[i].values, stream), stream.Name)
		}
		if err != nil {
			return afterLines(err, at)
		}
	}
	if dst.Samples == 0 {
		return missingField(stream.Name, ctfStreams(data))
	}
	return nil
}

func (v *CTFValues[T]) add(values []byte, stream CTFStream) error {
	first := len(v.Values)
	for i := 0; ; {
		index, number, next, err := nextCTFValue(values, i)
		if err != nil {
			return err
		}
		i = next
		if len(number) == 0 {
			break
		}
		if err := v.checkPlace(index, len(v.Values)-first, stream); err != nil {
			return err
		}
		value, err := strconv.ParseFloat(view(number), 8*int(unsafe.Sizeof(T(0))))
		if err != nil {
			return invalidf("%s does not fit %T", quote(number), T(0))
		}
		v.Values = append(v.Values, T(value))
	}
	v.Samples++
	if stream.Sparse {
		v.Offsets = append(v.Offsets, len(v.Values))
	} else {
		v.Values = append(v.Values, make([]T, first+stream.Dim-len(v.Values))...)
	}
	return nil
}

// checkPlace checks that a sample's nth value fits the stream, and keeps its index.
func (v *CTFValues[T]) checkPlace(index []byte, nth int, stream CTFStream) error {
	switch {
	case stream.Sparse && index == nil:
		return invalidf("the stream is sparse, and the sample has a number with no index")
	case stream.Sparse:
		n, err := strconv.Atoi(view(index))
		if err != nil || n >= stream.Dim {
			return invalidf("index %s is not below the dimension, %d", quote(index), stream.Dim)
		}
		v.Indices = append(v.Indices, n)
	case index != nil:
		return invalidf("the stream is dense, and the sample has an index:number pair")
	case nth == stream.Dim:
		return invalidf("the sample has more values than the dimension, %d", stream.Dim)
	}
	return nil
}

// ctfStreams lists the streams in text, for a message.
func ctfStreams(text []byte) []string {
	var seen []ctfSample
	var names []string
	for line := range bytes.Lines(text) {
		samples, _ := appendCTFSamples(nil, line[len(ctfID(line)):])
		for _, sample := range samples {
			if findCTFSample(seen, view(sample.name)) < 0 && len(seen) < maxCTFStreams {
				seen, names = append(seen, sample), append(names, string(sample.name))
			}
		}
	}
	return names
}
