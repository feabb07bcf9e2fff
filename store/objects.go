package store

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// An Object is an entry in a store's list.
type Object struct {
	Name string
	Kind Kind
}

// List returns the datasets, arrays and reservoirs by name, and then the loaders.
// If the saved run state is damaged it returns the datasets and arrays, with ErrCorrupt,
// until Resume or Rollback replaces that state.
func (s *Store) List() ([]Object, error) {
	s.keeper.Lock()
	defer s.keeper.Unlock()
	var list []Object
	for o := range s.keeper.Saved.Objects.All() {
		list = append(list, Object{o.Name, o.Kind})
	}
	for _, name := range s.reservoirs.Names() {
		list = append(list, Object{name, KindReservoir})
	}
	slices.SortFunc(list, func(a, b Object) int { return cmp.Compare(a.Name, b.Name) })
	for _, name := range s.loaders.Names() {
		list = append(list, Object{name, KindLoader})
	}
	return list, s.keeper.RunDamage
}

// RemoveOptions adjust Remove.
type RemoveOptions struct {
	// Force removes a dataset although checkpoints have loaders that read it.
	Force bool
}

// Remove deletes a dataset, array or reservoir. Handles to a dataset or array
// keep working. A reservoir stays in the checkpoints that have it.
func (s *Store) Remove(name string, options *RemoveOptions) error {
	if err := s.lockTurn(); err != nil {
		return err
	}
	defer s.unlockTurn()
	if s.file.ReadOnly() {
		return ErrReadOnly
	}
	switch {
	case s.keeper.Saved.Objects.Get(name) != nil:
	case s.reservoirs.Has(name):
		return s.reservoirs.Remove(name, s.flush)
	case s.loaders.Has(name):
		return errs.NotFoundf("%q is a loader, which RemoveLoader removes", name)
	default:
		return errs.NotFoundf("%s has nothing named %q", s.path, name)
	}
	if options == nil || !options.Force {
		for cp := range s.keeper.Saved.History.NewestFirst() {
			if slices.Contains(cp.Datasets, name) {
				return errs.Errorf(errs.ErrInUse, "checkpoint %d has a loader that reads dataset %q; force the removal if it need not resume", cp.ID, name)
			}
		}
	}
	stage := s.file.Stage()
	defer stage.Release()
	next := s.keeper.Saved
	next.Objects = next.Objects.Without(func(o *state.Object) bool { return o.Name == name })
	return s.keeper.Commit(stage, next)
}
