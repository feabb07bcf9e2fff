package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPagedListMatchesAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var list Catalog
	model := map[string]Object{}
	for step := range 3000 {
		o := Object{Name: fmt.Sprint(random.IntN(600)), Kind: Kind(fmt.Sprint(step))}
		old, was := list, list.Flat()
		if random.IntN(3000) < step {
			list = list.Without(func(other *Object) bool { return other.Name == o.Name })
			delete(model, o.Name)
			require.Nil(t, list.Get(o.Name))
		} else {
			list, model[o.Name] = list.With(o), o
			require.Equal(t, o, *list.Get(o.Name))
		}
		require.True(t, slices.Equal(was, old.Flat()), "step %d changed the list before it", step)
		require.True(t, slices.EqualFunc(slices.Sorted(maps.Keys(model)), list.Flat(), func(name string, o Object) bool { return model[name] == o }))
		require.False(t, slices.ContainsFunc(list, func(p listPage[Object]) bool { return len(p.entries) == 0 || len(p.entries) > EntriesPerPage }))
	}
}
