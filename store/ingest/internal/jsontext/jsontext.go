// Package jsontext checks a JSON record and finds its fields in one pass, with no
// allocation, which is what lets an import keep up with the disk. It takes what
// encoding/json takes, and also NaN and Infinity, which Python writes.
package jsontext

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Each skip function returns the index after what it skipped. A negative
// result is tooDeep, or the complement of the index of the fault.

const tooDeep = math.MinInt

// MaxNesting bounds the depth of lists and objects.
const MaxNesting = 1000

// A Visitor is given the members of an object, each name still in its quotes,
// or the elements of a list, with no name.
type Visitor func(name, value []byte)

// Scan checks that s is one JSON value, and visits its members or elements.
func Scan(s []byte, visit Visitor) error {
	end := skipValue(s, SkipSpace(s, 0), 0, visit)
	if end >= 0 {
		end = SkipSpace(s, end)
		if end == len(s) {
			return nil
		}
		end = ^end
	}
	switch at := ^end; {
	case end == tooDeep:
		return fmt.Errorf("the JSON is nested deeper than the limit of %d levels", MaxNesting)
	case at >= len(s):
		return errors.New("not valid JSON: the record ends too early")
	default:
		return fmt.Errorf("not valid JSON at column %d: %q", utf8.RuneCount(s[:at])+1, s[at:min(len(s), at+20)])
	}
}

// IsStrictLine reports whether s can stand as it is inside a line of standard JSON.
func IsStrictLine(s []byte) bool {
	if bytes.IndexByte(s, '\n') >= 0 || !utf8.Valid(s) || skipValue(s, 0, 1, nil) != len(s) {
		return false
	}
	return !bytes.Contains(s, []byte("NaN")) && !bytes.Contains(s, []byte("Infinity")) || json.Valid(s)
}

func skipValue(s []byte, i, depth int, visit Visitor) int {
	if i >= len(s) {
		return ^i
	}
	switch c := s[i]; {
	case c == '"':
		return skipString(s, i+1)
	case c == '{' || c == '[':
		return skipContainer(s, i, depth+1, visit)
	case isDigit(c) || c == '-' && i+1 < len(s) && isDigit(s[i+1]):
		return skipNumber(s, i)
	}
	for _, word := range [...]string{"null", "true", "false", "NaN", "Infinity", "-Infinity"} {
		if len(s)-i >= len(word) && string(s[i:i+len(word)]) == word {
			return i + len(word)
		}
	}
	return ^i
}

func skipContainer(s []byte, i, depth int, visit Visitor) int {
	if depth > MaxNesting {
		return tooDeep
	}
	closer := s[i] + 2 // ']' or '}'
	i = SkipSpace(s, i+1)
	if i < len(s) && s[i] == closer {
		return i + 1
	}
	for {
		var name []byte
		if closer == '}' {
			if i >= len(s) || s[i] != '"' {
				return ^i
			}
			end := skipString(s, i+1)
			if end < 0 {
				return end
			}
			name = s[i:end]
			i = SkipSpace(s, end)
			if i >= len(s) || s[i] != ':' {
				return ^i
			}
			i = SkipSpace(s, i+1)
		}
		end := skipValue(s, i, depth, nil)
		if end < 0 {
			return end
		}
		if visit != nil {
			visit(name, s[i:end])
		}
		switch i = SkipSpace(s, end); {
		case i < len(s) && s[i] == ',':
			i = SkipSpace(s, i+1)
		case i < len(s) && s[i] == closer:
			return i + 1
		default:
			return ^i
		}
	}
}

// The characters that may follow a backslash alone, and what each stands for.
const (
	escapes = `"\/bfnrt`
	escaped = "\"\\/\b\f\n\r\t"
)

// skipString starts after the opening quote.
func skipString(s []byte, i int) int {
	for {
		switch i = skipPlain(s, i); {
		case i >= len(s) || s[i] < ' ':
			return ^i
		case s[i] == '"':
			return i + 1
		case i+1 < len(s) && strings.IndexByte(escapes, s[i+1]) >= 0:
			i += 2
		case i+5 < len(s) && s[i+1] == 'u' && isHex(s[i+2]) && isHex(s[i+3]) && isHex(s[i+4]) && isHex(s[i+5]):
			i += 6
		default:
			return ^i
		}
	}
}

func isHex(c byte) bool { return isDigit(c) || (c|0x20)-'a' <= 5 }

// Every byte of a word, for tests of eight bytes at a time.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// skipPlain returns the index of the first quote, backslash or control
// character in s[i:], or len(s).
func skipPlain(s []byte, i int) int {
	for ; i+8 <= len(s); i += 8 {
		w := binary.LittleEndian.Uint64(s[i:])
		// Flipping bit 1 puts the quote next to the control characters. A
		// subtraction's borrow can only mark bytes after a true match.
		found := ((w ^ 2*eachByte - 0x21*eachByte) | (w ^ '\\'*eachByte - eachByte)) &^ w & highBits
		if found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

func skipNumber(s []byte, i int) int {
	if s[i] == '-' {
		i++
	}
	if s[i] == '0' {
		i++
	} else {
		i = SkipDigits(s, i)
	}
	if i < len(s) && s[i] == '.' {
		i = SkipDigits(s, i+1)
		if s[i-1] == '.' {
			return ^i
		}
	}
	return SkipExponent(s, i)
}

// SkipExponent skips the exponent of a number, if it has one. A negative result marks a fault.
func SkipExponent(s []byte, i int) int {
	if i >= len(s) || s[i]|0x20 != 'e' {
		return i
	}
	i++
	if i < len(s) && (s[i] == '+' || s[i] == '-') {
		i++
	}
	if end := SkipDigits(s, i); end > i {
		return end
	}
	return ^i
}

// AppendUnquoted appends the text of a JSON string that has been checked.
func AppendUnquoted(out, quoted []byte) []byte {
	inner := quoted[1 : len(quoted)-1]
	for i := bytes.IndexByte(inner, '\\'); i >= 0; i = bytes.IndexByte(inner, '\\') {
		out = append(out, inner[:i]...)
		if simple := strings.IndexByte(escapes, inner[i+1]); simple >= 0 {
			out, inner = append(out, escaped[simple]), inner[i+2:]
			continue
		}
		r := hexRune(inner[i+2:])
		inner = inner[i+6:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(inner, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexRune(inner[2:])); pair != utf8.RuneError {
				r, inner = pair, inner[6:]
			}
		}
		out = utf8.AppendRune(out, r)
	}
	return append(out, inner...)
}

func hexRune(s []byte) rune {
	r, _ := strconv.ParseUint(string(s[:4]), 16, 16)
	return rune(r)
}

// AppendQuoted appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendQuoted(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	dst = append(dst, '"')
	for i := skipPlain(text, 0); i < len(text); i = skipPlain(text, 0) {
		dst = append(append(dst, text[:i]...), '\\')
		if simple := strings.IndexByte(escaped, text[i]); simple >= 0 {
			dst = append(dst, escapes[simple])
		} else {
			dst = append(dst, 'u', '0', '0', hex[text[i]>>4], hex[text[i]&15])
		}
		text = text[i+1:]
	}
	return append(append(dst, text...), '"')
}

// AppendFloat appends the shortest text that gives f back, with an exponent only
// if it is very large or small. That is JSON if f is finite.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	notation := byte('g')
	if magnitude := math.Abs(f); magnitude >= 1e-4 && magnitude < 1e16 {
		notation = 'f'
	}
	return strconv.AppendFloat(dst, f, notation, -1, bits)
}

// SkipSpace returns the index after the white space at s[i:].
func SkipSpace(s []byte, i int) int {
	for i < len(s) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\t' || s[i] == '\n' || s[i] == '\r') {
		i++
	}
	return i
}

// SkipDigits returns the index after the digits at s[i:].
func SkipDigits(s []byte, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return c-'0' <= 9 }
