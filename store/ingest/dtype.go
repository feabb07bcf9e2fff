package ingest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// A dtype is an element type that can be parsed and printed. The strings of a .npy file have the kinds S and U.
type dtype codec.Element

func dtypeNamed(name string) dtype { return dtype(codec.ElementNamed(name)) }

// parsable reports whether lists of numbers can be imported as t.
func (t dtype) parsable() bool {
	return t.Kind == 'i' || t.Kind == 'u' || t.Kind == 'f' && t.Size > 2
}

// decodeList makes a sequence of numbers that are separated by commas or white
// space, in brackets or not. Each counts as a sample.
func (t dtype) decodeList(seq *store.Sequence, text []byte, a *arena) (err error) {
	text = bytes.TrimSpace(text)
	if len(text) >= 2 && text[0] == '[' && text[len(text)-1] == ']' {
		text = text[1 : len(text)-1]
	}
	var quickLimit uint64 // below which digits alone, as token ids are, need no further check
	switch t.Kind {
	case 'i':
		quickLimit = 1 << (8*t.Size - 1)
	case 'u':
		quickLimit = 1 << min(8*t.Size, 63)
	}
	out := *a
	for i := jsontext.SkipSpace(text, 0); i < len(text); {
		end, value := i, uint64(0)
		for ; end < len(text) && text[end]-'0' <= 9; end++ {
			value = 10*value + uint64(text[end]-'0')
		}
		digits := end - i
		for end < len(text) && text[end] != ',' && !isSpace(text[end]) {
			end++
		}
		if digits == end-i && 0 < digits && digits < 19 && value < quickLimit {
			out = binary.LittleEndian.AppendUint64(out, value)[:len(out)+t.Size]
		} else if out, err = t.appendParsed(out, text[i:end]); err != nil {
			return err
		}
		if len(out)-len(*a) > maxTextRecordSize {
			return tooLarge(maxTextRecordSize)
		}
		i = jsontext.SkipSpace(text, end)
		if i < len(text) && text[i] == ',' {
			i = jsontext.SkipSpace(text, i+1)
		}
	}
	seq.Data = a.keep(out)
	seq.Samples = len(seq.Data) / t.Size
	return nil
}

// appendParsed appends the value that text spells.
func (t dtype) appendParsed(dst, text []byte) ([]byte, error) {
	var word uint64
	var err error
	switch t.Kind {
	case 'i':
		var n int64
		n, err = strconv.ParseInt(view(trimZeroFraction(text)), 10, 8*t.Size)
		word = uint64(n)
	case 'u':
		word, err = strconv.ParseUint(view(trimZeroFraction(text)), 10, 8*t.Size)
		if err != nil && isInteger(text) {
			err = strconv.ErrRange
		}
	case 'b':
		var truth bool
		truth, err = strconv.ParseBool(view(text))
		if truth {
			word = 1
		}
	default:
		var f float64
		f, err = strconv.ParseFloat(view(text), max(32, 8*t.Size))
		word = floatBits(f, t.Size)
	}
	switch {
	case err == nil:
		return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+t.Size], nil
	case errors.Is(err, strconv.ErrRange):
		return dst, invalidf("%s does not fit %s; give another --dtype", quote(text), t.Name)
	case t.Kind == 'f':
		return dst, invalidf("%s is not a number", quote(text))
	}
	return dst, invalidf("%s is not an integer; --dtype float32 takes fractions", quote(text))
}

func isInteger(text []byte) bool {
	digits := bytes.TrimPrefix(text, []byte("-"))
	return len(digits) > 0 && jsontext.SkipDigits(digits, 0) == len(digits)
}

// trimZeroFraction turns 12.0, as data frames write an integer, into 12.
func trimZeroFraction(text []byte) []byte {
	i := len(text)
	for i > 0 && text[i-1] == '0' {
		i--
	}
	if i > 1 && text[i-1] == '.' {
		return text[:i-1]
	}
	return text
}

// word returns the little-endian value of up to eight bytes.
func word(value []byte) uint64 {
	switch len(value) {
	case 1:
		return uint64(value[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(value))
	case 4:
		return uint64(binary.LittleEndian.Uint32(value))
	case 8:
		return binary.LittleEndian.Uint64(value)
	}
	var padded [8]byte
	copy(padded[:], value)
	return binary.LittleEndian.Uint64(padded[:])
}

func signed(value []byte) int64 {
	shift := 64 - 8*len(value)
	return int64(word(value)<<shift) >> shift
}

// float returns the value of an IEEE 754 number of 2, 4 or 8 bytes.
func float(value []byte) float64 {
	w := word(value)
	switch len(value) {
	case 8:
		return math.Float64frombits(w)
	case 4:
		return float64(math.Float32frombits(uint32(w)))
	}
	sign, exponent, fraction := 1-2*float64(w>>15), int(w>>10&31), float64(w&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

// floatBits is the inverse of float. For 2 bytes it rounds to the nearest value.
func floatBits(f float64, size int) uint64 {
	switch size {
	case 8:
		return math.Float64bits(f)
	case 4:
		return uint64(math.Float32bits(float32(f)))
	}
	const infinity = 31 << 10
	sign, magnitude := math.Float64bits(f)>>63<<15, math.Abs(f)
	if math.IsNaN(f) {
		return infinity | 512
	}
	_, exponent := math.Frexp(min(max(magnitude, 0x1p-14), 0x1p16))
	steps := math.RoundToEven(math.Ldexp(min(magnitude, 0x1p16), 11-exponent))
	return sign | min(uint64(exponent+13)<<10+uint64(steps), infinity)
}

// part returns the type of a complex number's parts, and any other type itself.
func (t dtype) part() dtype {
	if t.Kind == 'c' {
		return dtype(codec.ElementOf('f', t.Size/2))
	}
	return t
}

// appendValue appends the text of one value, which is JSON if the value is finite.
// A complex number is a list of its two parts.
func (t dtype) appendValue(dst, value []byte) []byte {
	switch t.Kind {
	case 'b':
		return strconv.AppendBool(dst, value[0] != 0)
	case 'i':
		return strconv.AppendInt(dst, signed(value), 10)
	case 'u':
		return strconv.AppendUint(dst, word(value), 10)
	case 'c':
		dst = appendFloat(append(dst, '['), value[:t.Size/2])
		return append(appendFloat(append(dst, ','), value[t.Size/2:]), ']')
	}
	return appendFloat(dst, value)
}

func appendFloat(dst, value []byte) []byte {
	return jsontext.AppendFloat(dst, float(value), max(32, 8*len(value)))
}

// shapeOf returns the shape of a tensor record, or false if data does not fit the schema.
func shapeOf(schema store.Schema, data []byte) (dtype, []int, bool) {
	t, shape := dtypeNamed(schema.DType), schema.Shape
	if t.Size == 0 {
		return t, nil, false
	}
	if slices.Equal(shape, []int{anyLength}) {
		shape = []int{len(data) / t.Size}
	}
	size, ok := byteSize(t.Size, shape)
	return t, shape, ok && size == len(data) && (size > 0 || len(shape) == 1)
}

// byteSize returns the bytes in an array, or false if its shape is impossible.
func byteSize(valueSize int, shape []int) (int, bool) {
	size := valueSize
	for _, n := range shape {
		if n < 0 || n > 0 && size > math.MaxInt/n {
			return 0, false
		}
		size *= n
	}
	return size, true
}
