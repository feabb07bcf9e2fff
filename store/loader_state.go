package store

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/sampler"
)

// LoaderState is a position, with what gives it meaning. It is
// small, the same on all ranks, and can be sent to them as JSON.
type LoaderState struct {
	Spec        json.RawMessage  `json:"spec" msgpack:"spec"` // a sampler.Spec without its Epochs
	Version     int              `json:"version" msgpack:"version"`
	Datasets    []string         `json:"datasets" msgpack:"datasets"`
	Rows        int              `json:"rows" msgpack:"rows"`
	Fingerprint string           `json:"fingerprint" msgpack:"fingerprint"` // of the data's contents
	Position    sampler.Position `json:"position" msgpack:"position"`
}

// match says why a saved position means nothing to a loader with the state now, if it does not.
func (saved LoaderState) match(now LoaderState) error {
	const restart = "to start again at step 0, use the Restart option or another name"
	if !bytes.Equal(saved.Spec, now.Spec) {
		var was, is sampler.Spec
		if err := json.Unmarshal(saved.Spec, &was); err != nil {
			return errorf(ErrMismatch, "the saved spec cannot be read: %v; %s", err, restart)
		}
		if err := json.Unmarshal(now.Spec, &is); err != nil {
			return err
		}
		if diff := was.Diff(is); diff != "" {
			return errorf(ErrMismatch, "the spec differs from the saved position's: %s; %s", diff, restart)
		}
	}
	switch {
	case saved.Version != now.Version:
		return errorf(ErrMismatch, "the position is of order version %d, not %d; %s", saved.Version, now.Version, restart)
	case saved.Rows != now.Rows:
		return errorf(ErrMismatch, "the data had %d rows when the position was saved, and has %d; if rows were appended, "+
			"a loader over the range 0 to %[1]d continues on the old ones; %[3]s", saved.Rows, now.Rows, restart)
	case saved.Fingerprint != now.Fingerprint:
		return errorf(ErrMismatch, "the data has other contents than when the position was saved; %s", restart)
	}
	return nil
}

// A cursor is a named position, shared by the loaders of that name.
type cursor struct {
	open bool // whether a loader has it; guarded by the store's lock

	mu    sync.Mutex
	state LoaderState
	ended error
}

func (s *Store) openCursor(name string, state LoaderState, restart bool) (*cursor, error) {
	if name == "" {
		return &cursor{state: state}, nil
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := s.lockRun(); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	c := s.run.cursors[name]
	if c != nil && restart {
		c.end(errorf(ErrClosed, "it was restarted through another handle"))
	}
	if c == nil || restart {
		c = &cursor{state: state}
		s.run.cursors[name] = c
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.state.match(state); err != nil {
		return nil, err
	}
	c.open, c.state.Datasets = true, state.Datasets
	return c, nil
}

// LoaderState returns the state of a named loader, which need not be open.
func (s *Store) LoaderState(name string) (LoaderState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.run.cursors[name]
	if c == nil {
		return LoaderState{}, errorf(ErrNotFound, "%s has no loader %q", s.path, name)
	}
	return c.snapshot(), nil
}

func (c *cursor) snapshot() LoaderState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.Spec, state.Datasets = slices.Clone(state.Spec), slices.Clone(state.Datasets)
	return state
}

func (c *cursor) position() (sampler.Position, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Position, c.ended
}

func (c *cursor) set(at sampler.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Position = at
}

// advance consumes the batch at a position, unless the cursor has moved since.
func (c *cursor) advance(at, next sampler.Position) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended != nil || c.state.Position != at {
		return false
	}
	c.state.Position = next
	return true
}

func (c *cursor) end(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = why
}
