package dataset_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

// integersOf returns every integer in a manifest, by its path.
func integersOf(v reflect.Value, path string, found map[string]reflect.Value) map[string]reflect.Value {
	switch v.Kind() {
	case reflect.Int:
		found[path] = v
	case reflect.Struct:
		for field, value := range v.Fields() {
			integersOf(value, path+"."+field.Name, found)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			integersOf(v.Index(i), fmt.Sprint(path, ".", i), found)
		}
	}
	return found
}

func TestNoUseOfAWrongManifestPanics(t *testing.T) {
	st := NewStore(t)
	CreateChunked(t, st, "d", 4, Labelled(5, 6))
	sound := ObjectOf[dataset.Manifest](t, st, "d")
	paths := slices.Sorted(maps.Keys(integersOf(reflect.ValueOf(&sound).Elem(), "", map[string]reflect.Value{})))
	refused := 0
	for _, path := range paths {
		for _, change := range []int64{-1 << 40, -3, -1, 1, 3, 1 << 40} {
			EditObject(t, st, "d", func(m *dataset.Manifest) {
				*m = sound
				m.Keys = slices.Clone(sound.Keys)
				integer := integersOf(reflect.ValueOf(m).Elem(), "", map[string]reflect.Value{})[path]
				integer.SetInt(integer.Int() + change)
			})
			d, err := st.Dataset("d")
			if err != nil {
				require.ErrorIs(t, err, ErrCorrupt, "%s %+d", path, change)
				refused++
				continue
			}
			require.NotPanics(t, func() { useEveryWay(st, d) }, "%s %+d", path, change)
		}
	}
	require.NotZero(t, refused)
	EditObject(t, st, "d", func(m *dataset.Manifest) { *m = sound })
}

// useEveryWay ignores all results, which may be errors or wrong totals.
func useEveryWay(st *Store, d *Dataset) {
	d.Stats()
	_, _ = d.At(d.Len() - 1)
	_, _ = d.Get("1.5")
	_, _ = d.Get("missing")
	_, _ = d.Find("1.5")
	_, _ = d.Subset(ByLabel("1"))
	_, _, _ = d.Split(0.5, 1)
	_ = d.ReadSamples(make([]uint32, d.Len()), 0)
	_, _ = st.Loader("", d, sampler.Spec{Order: sampler.Window{Chunks: 1}, Batch: 2}, nil)
	for _, err := range d.All() {
		_ = err
	}
	if w, err := st.AppendDataset("d"); err == nil {
		for _, seq := range Sequences(0, 20) {
			_ = w.Append(seq)
		}
		_ = w.Commit()
	}
}
