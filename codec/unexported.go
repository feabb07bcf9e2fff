package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// marshalers are the interfaces by which a type takes over its own encoding from msgpack.
var marshalers = []reflect.Type{
	reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler](),
	reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
}

// checkExported refuses a value of which msgpack would leave something out.
func checkExported(v reflect.Value) error {
	if !v.IsValid() || !mayHide(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.Struct:
		return checkFields(v)
	case reflect.Pointer, reflect.Interface:
		return checkExported(v.Elem())
	}
	for key, element := range v.Seq2() {
		if err := checkExported(key); err != nil {
			return err
		}
		if err := checkExported(element); err != nil {
			return err
		}
	}
	return nil
}

func checkFields(v reflect.Value) error {
	for field, value := range v.Fields() {
		if isLeftOut(field) {
			continue
		}
		if isHidden(field) && !value.IsZero() {
			return fmt.Errorf("msgpack would lose the unexported field %s of %v; export it, or leave it out with the tag `msgpack:\"-\"`", field.Name, v.Type())
		}
		if err := checkExported(value); err != nil {
			return err
		}
	}
	return nil
}

func isLeftOut(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("msgpack"), ",")
	return name == "-"
}

func isHidden(field reflect.StructField) bool { return !field.IsExported() && !field.Anonymous }

// hiders has mayHide's answer for each type, so that most samples cost one look-up.
var hiders sync.Map

// mayHide reports whether a value of type t can hold an unexported field that msgpack passes over.
func mayHide(t reflect.Type) bool {
	known, ok := hiders.Load(t)
	if !ok {
		known = reachesHidden(t, map[reflect.Type]bool{})
		hiders.Store(t, known)
	}
	return known.(bool)
}

func reachesHidden(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == reflect.TypeFor[error]() || slices.ContainsFunc(marshalers, reflect.PointerTo(t).Implements) {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return reachesHidden(t.Elem(), seen)
	case reflect.Map:
		return reachesHidden(t.Key(), seen) || reachesHidden(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !isLeftOut(field) && (isHidden(field) || reachesHidden(field.Type, seen)) {
				return true
			}
		}
	}
	return false
}
