package ingest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/store"
)

// anyLength, in a schema's shape, lets each record have a length of its own.
const anyLength = -1

// partAttr is set in the schema of JSON records that are one field of the input's,
// and so lack the fields that their keys and labels came from.
const partAttr = "part"

func listSchema(t dtype) store.Schema {
	return store.Schema{Format: layoutTensor, DType: t.Name, Shape: []int{anyLength}}
}

// sameSchema disregards an export's class ids, which say nothing of its records.
func sameSchema(a, b store.Schema) bool {
	a, b = a.Clone(), b.Clone()
	delete(a.Attrs, store.ClassesAttr)
	delete(b.Attrs, store.ClassesAttr)
	return a.Equal(b)
}

func describe(s store.Schema) string {
	switch {
	case s.Format == layoutTensor && slices.Equal(s.Shape, []int{anyLength}):
		return "lists of " + s.DType
	case s.Format == layoutTensor:
		return fmt.Sprintf("%s rows of shape %v", s.DType, s.Shape)
	case s.Format == layoutCSV:
		return "rows with the columns " + list(s.Columns)
	}
	if s.Attrs[partAttr] != "" {
		return "JSON values taken with --data"
	}
	return cmp.Or(s.Format, "untyped") + " records"
}
