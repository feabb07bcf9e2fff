package store

import (
	"reflect"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/store/internal/replica"
)

func init() {
	replica.AboutFile = aboutFile
	replica.PlanPush, replica.PlanPull, replica.InPlace = planPush, planPull, inPlaceDatasets
}

// onlyStartedOrRead reports whether next, with the run state c, adds no more to the saved state than
// the empty checkpoint of a first Resume, loaders at step 0, empty reservoirs, counts of draws, and
// positions that the next Resume would undo.
func (s *Store) onlyStartedOrRead(next *state.Saved, c *runCut) bool {
	if next.LastCheckpoint != s.keeper.Saved.LastCheckpoint {
		e := next.History.Resumable()
		if next.LastCheckpoint > 1 || !e.Counted() || e.Step != 0 || !e.Blobs.IsZero() {
			return false
		}
	}
	var old state.Head
	return s.file.Manifest(s.keeper.Saved.Head, &old) == nil && s.sameReservoirs(old.Reservoirs, c) &&
		(s.keeper.Saved.History.Resumable() != nil || sameLoaders(old, c.head.Loaders))
}

func sameLoaders(old state.Head, now []state.Loader) bool {
	now = slices.DeleteFunc(slices.Clone(now), func(l state.Loader) bool {
		return l.State.Position.Step == 0 && old.Loader(l.Name) == nil
	})
	return slices.EqualFunc(old.Loaders, now, func(a, b state.Loader) bool { return reflect.DeepEqual(a, b) })
}

func (s *Store) sameReservoirs(old []state.Reservoir, c *runCut) bool {
	before := map[string]blocks.Ref{}
	for _, r := range old {
		if before[r.Name] = r.Manifest; s.run.reservoirs[r.Name] == nil {
			return false
		}
	}
	for _, r := range c.reservoirs {
		var was struct {
			Header reservoirHeader `msgpack:"header"`
		}
		was.Header = r.header.emptied()
		err := s.file.Manifest(before[r.name], &was)
		if was.Header.Draws = r.header.Draws; err != nil || !reflect.DeepEqual(was.Header, r.header) {
			return false
		}
	}
	return true
}

func conflictf(format string, args ...any) error {
	return errs.Errorf(errs.ErrConflict, format, args...)
}

// divergence describes two states that each have work that the other lacks.
func divergence(ours, theirs *descent) string {
	if ours.related(theirs) {
		return "the store and the remote have both changed since they were the same"
	}
	return "the remote holds another store"
}

func inPlaceDatasets(at replica.State) (names []string, err error) {
	var root state.Root
	var objects state.Catalog
	if err := at.Manifest(at.Root, &root); err != nil {
		return nil, err
	}
	if err := objects.Load(at, root.CatalogPages...); err != nil {
		return nil, err
	}
	for o := range objects.All() {
		var m struct {
			InPlace bool `msgpack:"in_place"`
		}
		if o.Kind == KindDataset {
			if err := at.Manifest(o.Manifest, &m); err != nil {
				return nil, errs.About(o.Kind, o.Name, err)
			}
		}
		if m.InPlace {
			names = append(names, o.Name)
		}
	}
	return names, nil
}
