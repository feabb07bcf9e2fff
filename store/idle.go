package store

import (
	"reflect"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// onlyStartedOrRead reports whether next, with this head, adds no more to the saved state than
// the empty checkpoint of a first Resume, loaders at step 0, empty reservoirs, counts of draws, and
// positions that the next Resume would undo.
func (s *Store) onlyStartedOrRead(stage *blocks.Stage, next *state.Saved, head state.Head) bool {
	if next.LastCheckpoint != s.keeper.Saved.LastCheckpoint {
		e := next.History.Resumable()
		if next.LastCheckpoint > 1 || !e.Counted() || e.Step != 0 || !e.Blobs.IsZero() {
			return false
		}
	}
	var old state.Head
	if s.file.Manifest(s.keeper.Saved.Head, &old) != nil || !reservoir.AllOnlyDrawn(stage, old, head) {
		return false
	}
	return s.keeper.Saved.History.Resumable() != nil || sameLoaders(old, head.Loaders)
}

func sameLoaders(old state.Head, now []state.Loader) bool {
	now = slices.DeleteFunc(slices.Clone(now), func(l state.Loader) bool {
		return l.State.Position.Step == 0 && old.Loader(l.Name) == nil
	})
	return slices.EqualFunc(old.Loaders, now, func(a, b state.Loader) bool { return reflect.DeepEqual(a, b) })
}
