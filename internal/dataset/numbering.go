package dataset

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
)

// ClassesAttr is the attribute in which a schema from Dataset.SchemaWithClasses holds the class ids.
const ClassesAttr = "samplestore.classes"

// A numbering gives class ids other than the stored ones, which are always in order of first appearance.
// So a dataset's records, fingerprint and orders do not depend on it.
type numbering struct {
	// Classes has the label of each id. Stored labels that it lacks follow it.
	Classes []string `json:"classes"`
	// Given says that the user chose the classes, so that no label may join them.
	Given bool `json:"given,omitempty"`
}

// numberingOf returns the numbering in a stored schema, which is the zero one if there is none.
func numberingOf(schema codec.Schema) (numbering, error) {
	var n numbering
	text, found := schema.Attrs[ClassesAttr]
	if !found {
		return n, nil
	}
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return numbering{}, fmt.Errorf("the attribute %s is no list of classes: %w", ClassesAttr, err)
	}
	if err := checkClasses(n.Classes); err != nil {
		return numbering{}, fmt.Errorf("the attribute %s: %s", ClassesAttr, err.Error())
	}
	return n, nil
}

// withNumbering returns a copy of the schema that has n, or no numbering if n lists nothing.
func withNumbering(s codec.Schema, n numbering) codec.Schema {
	s = s.Clone()
	_, had := s.Attrs[ClassesAttr]
	delete(s.Attrs, ClassesAttr)
	if had && len(s.Attrs) == 0 {
		s.Attrs = nil
	}
	if len(n.Classes) > 0 {
		text, _ := json.Marshal(n) // strings always encode
		attrs := map[string]string{ClassesAttr: string(text)}
		maps.Copy(attrs, s.Attrs)
		s.Attrs = attrs
	}
	return s
}

func checkClasses(classes []string) error {
	if len(classes) == 0 {
		return errs.Invalidf("the list of classes is empty")
	}
	ids := idsOf(classes)
	for id, label := range classes {
		switch {
		case label == "":
			return errs.Invalidf("class %d is empty, which stands for no label", id)
		case len(label) > MaxLabelSize || !utf8.ValidString(label):
			return errs.Invalidf("class %d is %.80q, and a label is at most %d bytes of UTF-8", id, label, MaxLabelSize)
		case int(ids[label]) != id:
			return errs.Invalidf("classes %d and %d are both %.80q", id, ids[label], label)
		}
	}
	return nil
}

// idsOf returns the place of each label.
func idsOf(classes []string) map[string]int32 {
	ids := make(map[string]int32, len(classes))
	for id, label := range classes {
		ids[label] = int32(id)
	}
	return ids
}

// A classMap is a numbering applied to a dataset's stored labels.
type classMap struct {
	numbering         // with all of the labels
	ids       []int32 // by stored id; nil if they are the same
}

func (n numbering) apply(stored []string) classMap {
	if len(n.Classes) == 0 {
		return classMap{numbering: numbering{Classes: stored}}
	}
	known := idsOf(n.Classes)
	c := classMap{n, make([]int32, len(stored))}
	c.Classes = slices.Clip(c.Classes)
	for i, label := range stored {
		id, found := known[label]
		if !found {
			id = int32(len(c.Classes))
			c.Classes = append(c.Classes, label)
		}
		c.ids[i] = id
	}
	c.Classes = slices.Clip(c.Classes)
	return c
}

func (m *Manifest) loadClassMap(names func() ([]string, error)) (classMap, error) {
	n, err := numberingOf(m.Schema)
	if err != nil {
		return classMap{}, fmt.Errorf("%w: %w", err, errs.ErrCorrupt)
	}
	stored, err := names()
	return n.apply(stored), err
}

// Classes returns the labels, or nil if there are none. A label's place in the list is its class id, and some
// may have no row; DatasetOptions.Classes says how they are ordered. The caller must not change the list.
func (d *Dataset) Classes() ([]string, error) {
	c, err := d.classMap()
	return c.Classes, d.about(err)
}

// ReadClasses fills dst with the class ids of the rows that start at from, -1 for no label.
func (d *Dataset) ReadClasses(dst []int32, from int) error {
	if err := column.Read(&d.labels, dst, from); err != nil || !d.isRenumbered() {
		return d.about(err)
	}
	c, err := d.classMap()
	for i, stored := range dst {
		dst[i] = int32(batch.Renumber(c.ids, int(stored)))
	}
	return d.about(err)
}

// ClassOrder implements sampler.Renumbered. The caller must not change the list.
func (d *Dataset) ClassOrder() ([]int32, error) {
	c, err := d.classMap()
	return c.ids, d.about(err)
}

func (d *Dataset) isRenumbered() bool { return d.m.Schema.Attrs[ClassesAttr] != "" }

// WithClasses returns a handle to the same rows whose class ids are the places in classes,
// which must have every label that a row has. It changes nothing in the store.
func (d *Dataset) WithClasses(classes []string) (*Dataset, error) {
	if err := checkClasses(classes); err != nil {
		return nil, d.about(err)
	}
	m := d.m
	m.Schema = withNumbering(m.Schema, numbering{classes, true})
	view, err := openManifest(d.file, m)
	if err != nil {
		return nil, d.about(err)
	}
	view.name, view.library, view.pin, view.sources = d.name, d.library, d.pin, d.sources
	all, err := view.Classes()
	if err != nil {
		return nil, err
	}
	if len(all) > len(classes) {
		return nil, d.about(errs.Invalidf("it has the label %.80q, which is not among the given classes", all[len(classes)]))
	}
	return view, nil
}

// SchemaWithClasses is Schema with an attribute that holds the class ids, unless they go by first appearance.
// A dataset that is created with it numbers its labels as this one does.
func (d *Dataset) SchemaWithClasses() codec.Schema { return d.m.Schema.Clone() }

// numbering returns the one that the options ask for.
func (o *Options) numbering() (numbering, error) {
	if o.Classes != nil {
		return numbering{slices.Clone(o.Classes), true}, checkClasses(o.Classes)
	}
	n, err := numberingOf(o.Schema)
	if err != nil {
		return n, errs.Invalidf("%v", err)
	}
	return n, nil
}

// number sets the ids that the writer starts from.
func (w *Writer) number(n numbering) {
	w.numbering = n
	if n.Given {
		w.allowed = idsOf(n.Classes)
	}
}

// allows reports whether a row may have this label.
func (w *Writer) allows(label string) bool {
	if w.allowed == nil || label == "" {
		return true
	}
	_, found := w.allowed[label]
	return found
}

// settleClasses gives the new labels their ids, and keeps those that labels had. The caller holds library.relating.
func (w *Writer) settleClasses() error {
	n, stored := w.numbering, w.classes.names
	if !n.Given && !w.standsAlone {
		var before int
		if w.base != nil {
			before = w.base.m.Classes
		}
		settled, all := n.apply(stored[:before]).Classes, n.apply(stored).Classes
		related, err := w.library.relatedClasses(labelSet{w.library, w.name, all}, settled)
		if err != nil {
			return err
		}
		if related != nil {
			n.Classes = related
		}
	}
	if n.Classes != nil {
		n = n.apply(stored).numbering
	}
	if !n.Given && slices.Equal(n.Classes, stored) {
		n = numbering{}
	}
	w.m.Schema = withNumbering(w.m.Schema, n)
	return nil
}
