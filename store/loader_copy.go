package store

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// A loaderToCopy is a saved loader, held while it is made again.
type loaderToCopy struct {
	state    LoaderState
	recipe   *blocks.Pin
	original *Loader // an open one with the same settings, or nil
}

// toCopy holds a loader for copying. The caller holds s.keeper.
func (s *Store) toCopy(saved state.Loader) loaderToCopy {
	l := loaderToCopy{state: saved.State, recipe: blocks.NewPin(s.file, saved.Recipe)}
	if c := s.run.cursors[saved.Name]; c != nil && matchStates(saved.State, c.snapshot()) == nil {
		l.original = c.original
	}
	return l
}

// CopyLoader returns an unnamed loader with the spec, source and position of a saved one, and no
// last epoch. Using it changes nothing, so with Seek it tells which sequences made any step.
// Each dataset is looked for by name in data, which may be nil, then in more, and then in s.
// A loader that is open needs no other store to be named.
func (s *Store) CopyLoader(name string, data *Store, options *LoaderOptions, more ...*Store) (*Loader, error) {
	s.keeper.Lock()
	c := s.run.cursors[name]
	if c == nil {
		s.keeper.Unlock()
		return nil, errs.NotFoundf("%s has no loader %q", s.path, name)
	}
	saved := s.toCopy(state.Loader{name, c.snapshot(), c.recipe})
	s.keeper.Unlock()
	l, err := s.copyLoader(saved, append([]*Store{data}, more...), options)
	return l, errs.About(KindLoader, name, err)
}

// CopyLoader is Store.CopyLoader for a loader as it was at the checkpoint.
func (c *Checkpoint) CopyLoader(name string, data *Store, options *LoaderOptions, more ...*Store) (*Loader, error) {
	var saved loaderToCopy
	err := c.readHead(func(head state.Head) error {
		l := head.Loader(name)
		if l == nil {
			return errs.NotFoundf("it has no loader %q", name)
		}
		saved = c.store.toCopy(*l)
		return nil
	})
	if err != nil {
		return nil, err
	}
	l, err := c.store.copyLoader(saved, append([]*Store{data}, more...), options)
	return l, errs.About(KindLoader, name, err)
}

func (s *Store) copyLoader(saved loaderToCopy, stores []*Store, options *LoaderOptions) (*Loader, error) {
	defer saved.recipe.Release()
	stores = slices.DeleteFunc(stores, func(other *Store) bool { return other == nil || other == s })
	source, spec, err := s.remake(saved, stores)
	if err != nil {
		return nil, err
	}
	l, err := s.Loader("", source, spec, options)
	if err != nil {
		return nil, err
	}
	if err := l.SetState(saved.state); err != nil {
		return nil, err
	}
	return l, nil
}

// remake makes a loader's source and spec from the open loader, or from what was stored and the datasets of s and of other stores.
func (s *Store) remake(saved loaderToCopy, stores []*Store) (_ Source, spec sampler.Spec, err error) {
	// A read-only store has written no recipe.
	if l := saved.original; l != nil && (len(stores) == 0 || s.file.ReadOnly()) {
		spec = l.spec
		spec.Epochs = 0
		return l.source, spec, nil
	}
	var r loaderRecipe
	if saved.recipe.Ref.IsZero() && len(saved.state.Datasets) > 0 {
		r.Source = sourceRecipe{Dataset: saved.state.Datasets[0], Rows: saved.state.Rows}
	}
	if err := s.file.Manifest(saved.recipe.Ref, &r); err != nil {
		return nil, spec, err
	}
	tables, err := readPieces(s.file, r.Tables)
	if err != nil {
		return nil, spec, err
	}
	if err = json.Unmarshal(saved.state.Spec, &spec); err == nil {
		spec, err = attachTables(spec, tables)
	}
	if err != nil {
		return nil, spec, errs.Corruptf("the saved spec cannot be read: %v", err)
	}
	r.Source.Fingerprint, _ = strconv.ParseUint(saved.state.Fingerprint, 16, 64) // if it is 0, SetState still compares it
	source, err := r.Source.open(s.file, append(stores, s))
	return source, spec, err
}
