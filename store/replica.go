package store

import (
	"reflect"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store/internal/replica"
)

func init() {
	replica.Pin, replica.AboutFile = pinRoot, aboutFile
	replica.PlanPush, replica.PlanPull, replica.InPlace = planPush, planPull, inPlaceDatasets
}

func pinRoot(st any) (*blocks.File, blocks.Ref, func(), error) {
	s := st.(*Store)
	if err := s.lock(); err != nil {
		return nil, blocks.Ref{}, nil, err
	}
	defer s.mu.Unlock()
	p := blocks.NewPin(s.file, s.file.Root())
	return s.file, p.Ref, p.Release, nil
}

// onlyStartedOrRead reports whether next, with the run state c, adds no more to the saved state than
// the empty checkpoint of a first Resume, loaders at step 0, empty reservoirs, counts of draws, and
// positions that the next Resume would undo.
func (s *Store) onlyStartedOrRead(next *savedState, c *runCut) bool {
	if next.LastCheckpoint != s.saved.LastCheckpoint {
		e := next.history.resumable()
		if next.LastCheckpoint > 1 || !e.counted() || e.Step != 0 || !e.Blobs.IsZero() {
			return false
		}
	}
	var old headManifest
	return s.file.Manifest(s.saved.Head, &old) == nil && s.sameReservoirs(old.Reservoirs, c) &&
		(s.saved.history.resumable() != nil || sameLoaders(old, c.head.Loaders))
}

func sameLoaders(old headManifest, now []savedLoader) bool {
	now = slices.DeleteFunc(slices.Clone(now), func(l savedLoader) bool {
		return l.State.Position.Step == 0 && old.loader(l.Name) == nil
	})
	return slices.EqualFunc(old.Loaders, now, func(a, b savedLoader) bool { return reflect.DeepEqual(a, b) })
}

func (s *Store) sameReservoirs(old []savedReservoir, c *runCut) bool {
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

func inPlaceDatasets(state replica.State) (names []string, err error) {
	var root rootManifest
	var objects catalog
	if err := state.Manifest(state.Root, &root); err != nil {
		return nil, err
	}
	if err := objects.load(state, root.Catalog...); err != nil {
		return nil, err
	}
	for o := range objects.all() {
		var m struct {
			InPlace bool `msgpack:"in_place"`
		}
		if o.Kind == KindDataset {
			if err := state.Manifest(o.Manifest, &m); err != nil {
				return nil, errs.About(o.Kind, o.Name, err)
			}
		}
		if m.InPlace {
			names = append(names, o.Name)
		}
	}
	return names, nil
}
