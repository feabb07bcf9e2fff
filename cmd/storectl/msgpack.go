package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// msgpackDepth bounds the nesting of a sample that is shown as JSON.
const msgpackDepth = 200

var errNotShowable = errors.New("not one msgpack value that JSON can show")

// appendMsgpackJSON appends a msgpack value as JSON, with maps in their stored order. Binary values
// become base64, and keys that are not strings, NaN and the infinities become strings.
//
// It walks lists and maps itself, because the decoder would trust their lengths and recurse without bound.
func appendMsgpackJSON(dst, data []byte) ([]byte, error) {
	source := bytes.NewReader(data)
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(source)
	w := msgpackWalker{decoder, source, data}
	dst, err := w.value(dst, 0)
	if err == nil && source.Len() > 0 {
		err = errNotShowable
	}
	return dst, err
}

type msgpackWalker struct {
	*msgpack.Decoder
	source *bytes.Reader
	data   []byte
}

func (w msgpackWalker) value(dst []byte, depth int) ([]byte, error) {
	code, err := w.PeekCode()
	switch {
	case err != nil || depth > msgpackDepth:
		return dst, errNotShowable
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return w.list(dst, "[]", depth+1, w.DecodeArrayLen, w.value)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		return w.list(dst, "{}", depth+1, w.DecodeMapLen, w.member)
	case code == msgpcode.Bin32, code == msgpcode.Str32, code == msgpcode.Ext32:
		if rest := w.data[len(w.data)-w.source.Len():]; len(rest) < 5 || int(binary.BigEndian.Uint32(rest[1:])) > len(rest) {
			return dst, errNotShowable
		}
	}
	scalar, err := w.DecodeInterface()
	if err != nil {
		return dst, err
	}
	return appendScalar(dst, scalar)
}

func (w msgpackWalker) list(dst []byte, brackets string, depth int, length func() (int, error), element func([]byte, int) ([]byte, error)) ([]byte, error) {
	n, err := length()
	dst = append(dst, brackets[0])
	for i := 0; i < n && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = element(dst, depth)
	}
	return append(dst, brackets[1]), err
}

func (w msgpackWalker) member(dst []byte, depth int) ([]byte, error) {
	start := len(dst)
	// Quoting doubles a key's backslashes, so keys within keys must stay shallow.
	dst, err := w.value(dst, max(depth, msgpackDepth-3))
	if err == nil && dst[start] != '"' {
		dst, err = appendScalar(dst[:start], string(dst[start:]))
	}
	if err != nil {
		return dst, err
	}
	return w.value(append(dst, ':'), depth)
}

func appendScalar(dst []byte, scalar any) ([]byte, error) {
	if v := reflect.ValueOf(scalar); v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)) {
		scalar = fmt.Sprint(scalar)
	} else if text, ok := scalar.(string); ok && !utf8.ValidString(text) {
		return dst, errNotShowable
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(scalar)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
