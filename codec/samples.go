package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// A Codec turns samples of one type into bytes and back. Its methods may be called concurrently.
type Codec[T any] interface {
	// Name is stored with a reservoir, which then refuses codecs of other names.
	Name() string
	// Encode appends the bytes of sample to dst.
	Encode(dst []byte, sample T) ([]byte, error)
	// Decode overwrites *dst, whose memory it may reuse. It does not retain data.
	Decode(dst *T, data []byte) error
}

// Bytes stores byte slices as they are.
type Bytes struct{}

// Name returns "bytes".
func (Bytes) Name() string { return "bytes" }

// Encode implements Codec.
func (Bytes) Encode(dst, sample []byte) ([]byte, error) { return append(dst, sample...), nil }

// Decode implements Codec.
func (Bytes) Decode(dst *[]byte, data []byte) error {
	*dst = append((*dst)[:0], data...)
	return nil
}

// Msgpack stores any value that msgpack can encode. Fields are matched by name, so they can be added
// later, but a stored one that T lacks is an error. So is a value in an unexported field, which would
// be lost, unless the field has the tag `msgpack:"-"`. For long numeric slices Numbers is far faster.
type Msgpack[T any] struct{}

// Name returns "msgpack".
func (Msgpack[T]) Name() string { return "msgpack" }

// Encode implements Codec.
func (Msgpack[T]) Encode(dst []byte, sample T) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(out)
	enc.SetSortMapKeys(true)
	if err := enc.Encode(&sample); err != nil { // by address, for marshalers with pointer receivers
		return dst, err
	}
	if err := checkExported(reflect.ValueOf(&sample).Elem()); err != nil {
		return dst, err
	}
	return out.Bytes(), nil
}

// Decode implements Codec.
func (Msgpack[T]) Decode(dst *T, data []byte) error {
	*dst = *new(T)
	dec := msgpack.GetDecoder()
	defer msgpack.PutDecoder(dec)
	dec.Reset(bytes.NewReader(data))
	dec.DisallowUnknownFields(true)
	return dec.Decode(dst)
}

// Binary stores a type that has MarshalBinary and UnmarshalBinary: Binary[Sample, *Sample]{}.
type Binary[T any, P interface {
	*T
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}] struct{}

// Name returns "binary".
func (Binary[T, P]) Name() string { return "binary" }

// Encode implements Codec.
func (Binary[T, P]) Encode(dst []byte, sample T) ([]byte, error) {
	data, err := P(&sample).MarshalBinary()
	return append(dst, data...), err
}

// Decode implements Codec.
func (Binary[T, P]) Decode(dst *T, data []byte) error {
	*dst = *new(T)
	return P(dst).UnmarshalBinary(data)
}

// Number is a numeric type of fixed size.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64 | ~complex64 | ~complex128
}

// Numbers stores flat numeric slices of any length, little-endian.
type Numbers[T Number] struct{}

// Name returns the element type's name, such as "float32".
func (Numbers[T]) Name() string { return reflect.TypeFor[T]().Kind().String() }

// Encode implements Codec.
func (Numbers[T]) Encode(dst []byte, sample []T) ([]byte, error) {
	return append(dst, rawBytes(sample)...), nil
}

// Decode implements Codec.
func (c Numbers[T]) Decode(dst *[]T, data []byte) error {
	width := int(unsafe.Sizeof(T(0)))
	if len(data)%width != 0 {
		return fmt.Errorf("%d bytes are not a whole number of %s values", len(data), c.Name())
	}
	n := len(data) / width
	*dst = slices.Grow((*dst)[:0], n)[:n]
	copy(rawBytes(*dst), data)
	return nil
}

// rawBytes views values as bytes. Every supported CPU is little-endian.
func rawBytes[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}
