package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
)

func TestPagedListMatchesAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var list catalog
	model := map[string]object{}
	for step := range 3000 {
		o := object{Name: fmt.Sprint(random.IntN(600)), Kind: Kind(fmt.Sprint(step))}
		old, was := list, list.flat()
		if random.IntN(3000) < step {
			list = list.without(func(other *object) bool { return other.Name == o.Name })
			delete(model, o.Name)
			require.Nil(t, list.get(o.Name))
		} else {
			list, model[o.Name] = list.with(o), o
			require.Equal(t, o, *list.get(o.Name))
		}
		require.True(t, slices.Equal(was, old.flat()), "step %d changed the list before it", step)
		require.True(t, slices.EqualFunc(slices.Sorted(maps.Keys(model)), list.flat(), func(name string, o object) bool { return model[name] == o }))
		require.False(t, slices.ContainsFunc(list, func(p listPage[object]) bool { return len(p.entries) == 0 || len(p.entries) > entriesPerPage }))
	}
}

func TestManyDatasets(t *testing.T) {
	const count = 2*entriesPerPage + 5
	st := openStore(t, t.TempDir()+"/many.db", nil)
	for i := range count {
		before := st.saved.Catalog
		createDataset(t, st, fmt.Sprint("d", i*37%count), sequences(i, i+1))
		written := slices.DeleteFunc(slices.Clone(st.saved.Catalog), func(ref blocks.Ref) bool { return slices.Contains(before, ref) })
		require.LessOrEqual(t, len(written), 2)
	}
	st = reopen(t, st)
	require.Len(t, list(t, st), count)
	checkFile(t, st.path)

	lost := len(st.saved.objects[1].entries)
	wreck(t, st, st.saved.Catalog[1])
	out, _ := salvage(t, st.path)
	require.Len(t, list(t, out), count)
	require.Len(t, slices.DeleteFunc(list(t, out), func(o Object) bool { return o.Name[0] == 'd' }), lost)
}
