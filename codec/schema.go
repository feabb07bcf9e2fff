package codec

import (
	"maps"
	"slices"
)

// A Schema says how to read the Data of a dataset's sequences. The zero Schema is plain bytes.
//
// With a DType, a NumPy name such as "float32", each Data is little-endian values of one Shape, and
// Format may be left out. The Shape [-1] allows any length, which is then the default sample count.
type Schema struct {
	Format  string            `msgpack:"format" json:"format,omitempty"`
	Columns []string          `msgpack:"columns" json:"columns,omitempty"`
	DType   string            `msgpack:"dtype" json:"dtype,omitempty"`
	Shape   []int             `msgpack:"shape" json:"shape,omitempty"`
	Attrs   map[string]string `msgpack:"attrs" json:"attrs,omitempty"`
}

// Clone returns a copy that shares no memory.
func (s Schema) Clone() Schema {
	return Schema{s.Format, slices.Clone(s.Columns), s.DType, slices.Clone(s.Shape), maps.Clone(s.Attrs)}
}

// Equal reports whether two schemas agree in every field. To disregard a field, clear it in both.
func (s Schema) Equal(other Schema) bool {
	return s.Format == other.Format && s.DType == other.DType && slices.Equal(s.Shape, other.Shape) &&
		slices.Equal(s.Columns, other.Columns) && maps.Equal(s.Attrs, other.Attrs)
}

// An Element is a type of value, as NumPy describes it. The zero Element is no type.
type Element struct {
	Name string // as in Schema.DType
	Kind byte   // NumPy's letter: b, i, u, f or c
	Size int    // in bytes
}

var elements = []Element{
	{"bool", 'b', 1},
	{"int8", 'i', 1}, {"int16", 'i', 2}, {"int32", 'i', 4}, {"int64", 'i', 8},
	{"uint8", 'u', 1}, {"uint16", 'u', 2}, {"uint32", 'u', 4}, {"uint64", 'u', 8},
	{"float16", 'f', 2}, {"float32", 'f', 4}, {"float64", 'f', 8},
	{"complex64", 'c', 8}, {"complex128", 'c', 16},
}

// Elements returns every type that a schema can name.
func Elements() []Element { return slices.Clone(elements) }

// ElementNamed returns the type with this name, or the zero Element.
func ElementNamed(name string) Element {
	return findElement(func(e Element) bool { return e.Name == name })
}

// ElementOf returns the type of this kind and size, or the zero Element.
func ElementOf(kind byte, size int) Element {
	return findElement(func(e Element) bool { return e.Kind == kind && e.Size == size })
}

func findElement(match func(Element) bool) Element {
	if i := slices.IndexFunc(elements, match); i >= 0 {
		return elements[i]
	}
	return Element{}
}
