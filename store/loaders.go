package store

import (
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/loader"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// LoaderOptions adjust a loader. None of them changes the global stream of batches.
type LoaderOptions = loader.Options

// A Loader yields the batches of a source in a sampler's order. Its position is part of the run state.
type Loader = loader.Loader

// Loader binds a sampler to a source, and continues from the position that has this name. If that was
// made with another spec (Epochs aside) or other data, it is ErrMismatch, unless Resume would undo that: it
// then continues from the newest checkpoint's. The name "" is never saved.
func (s *Store) Loader(name string, source Source, spec sampler.Spec, options *LoaderOptions) (*Loader, error) {
	return s.loaders.Open(name, source, spec, options)
}

// LoaderState returns the state of a named loader, which need not be open.
func (s *Store) LoaderState(name string) (LoaderState, error) {
	s.keeper.Lock()
	defer s.keeper.Unlock()
	return s.loaders.State(name)
}

// RemoveLoader deletes a loader's position. It stays in the checkpoints that have it.
func (s *Store) RemoveLoader(name string) error {
	if s.file.ReadOnly() {
		return ErrReadOnly
	}
	if err := s.lockTurn(); err != nil {
		return err
	}
	defer s.unlockTurn()
	if s.keeper.RunDamage != nil {
		return s.keeper.RunDamage
	}
	return s.loaders.Remove(name, s.flush)
}

// CopyLoader returns an unnamed loader with the spec, source and position of a saved one, and no
// last epoch. Using it changes nothing, so with Seek it tells which sequences made any step.
// Each dataset is looked for by name in data, which may be nil, then in more, and then in s.
// A loader that is open needs no other store to be named.
func (s *Store) CopyLoader(name string, data *Store, options *LoaderOptions, more ...*Store) (*Loader, error) {
	s.keeper.Lock()
	saved, err := s.loaders.HoldLive(name)
	s.keeper.Unlock()
	if err != nil {
		return nil, err
	}
	return saved.Copy(librariesOf(data, more), options)
}

// CopyLoader is Store.CopyLoader for a loader as it was at the checkpoint.
func (c *Checkpoint) CopyLoader(name string, data *Store, options *LoaderOptions, more ...*Store) (*Loader, error) {
	var saved loader.Held
	err := c.readHead(func(head state.Head) error {
		l := head.Loader(name)
		if l == nil {
			return errs.NotFoundf("it has no loader %q", name)
		}
		saved = c.store.loaders.Hold(*l)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return saved.Copy(librariesOf(data, more), options)
}

func librariesOf(first *Store, more []*Store) (libraries []*dataset.Library) {
	for _, s := range append([]*Store{first}, more...) {
		if s != nil {
			libraries = append(libraries, s.datasets)
		}
	}
	return libraries
}
