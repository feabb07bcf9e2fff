package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/sampler"
)

// LoaderState is a position, with what gives it meaning. It is
// small, the same on all ranks, and can be sent to them as JSON.
type LoaderState struct {
	// Spec is a sampler.Spec without its Epochs, and without long lists of rows or weights.
	Spec json.RawMessage `json:"spec" msgpack:"spec"`
	// Order is the spec's order in print, where such a list stands as its hash.
	Order       string           `json:"order" msgpack:"order"`
	Version     int              `json:"version" msgpack:"version"`
	Datasets    []string         `json:"datasets" msgpack:"datasets"`
	DatasetRows []int            `json:"dataset_rows" msgpack:"dataset_rows"` // of each, when the loader was last opened
	Rows        int              `json:"rows" msgpack:"rows"`
	Fingerprint string           `json:"fingerprint" msgpack:"fingerprint"` // of the data's contents
	Chunks      string           `json:"chunks,omitempty" msgpack:"chunks"` // a hash of the chunks, if the order uses them
	Position    sampler.Position `json:"position" msgpack:"position"`
}

// newLoaderState returns the state at step 0, and the spec's tables that it leaves out.
func newLoaderState(source Source, spec sampler.Spec) (state LoaderState, tables []sampler.Order, err error) {
	sum, err := source.fingerprint()
	if err != nil {
		return state, nil, err
	}
	state = LoaderState{
		Order: sampler.Spec{Order: spec.Order}.String(), Version: spec.Version(),
		Rows: source.Len(), Fingerprint: fmt.Sprintf("%016x", sum),
	}
	lengths := map[string]int{}
	for _, d := range source.datasets() {
		lengths[d.name] = max(lengths[d.name], d.Len())
	}
	for _, name := range sortedKeys(lengths) {
		state.Datasets, state.DatasetRows = append(state.Datasets, name), append(state.DatasetRows, lengths[name])
	}
	if slices.ContainsFunc(spec.Orders(), func(o sampler.Order) bool { _, ok := o.(sampler.Window); return ok }) {
		chunks, err := source.Chunks()
		if err != nil {
			return state, nil, err
		}
		var sum uint64
		for _, chunk := range chunks {
			if chunk.Rows > 0 {
				sum = fold(sum, uint64(chunk.Rows))
			}
		}
		state.Chunks = fmt.Sprintf("%016x", sum)
	}
	spec.Epochs = 0
	spec, tables = detachTables(spec)
	state.Spec, err = json.Marshal(spec)
	return state, tables, err
}

// match says why a saved position means nothing to a loader with the state now, if it does not.
func (saved LoaderState) match(now LoaderState) error {
	mismatch := func(format string, args ...any) error {
		return errs.Mismatchf(format+"; to start again at step 0, use Restart (--restart) or another name", args...)
	}
	if !bytes.Equal(saved.Spec, now.Spec) || saved.Order != now.Order {
		var was, is sampler.Spec
		if err := errors.Join(json.Unmarshal(saved.Spec, &was), json.Unmarshal(now.Spec, &is)); err != nil {
			return mismatch("the saved spec cannot be read: %v", err)
		}
		if saved.Order != now.Order {
			return mismatch("the spec differs from the saved position's: order was %s, is now %s", saved.Order, now.Order)
		}
		if diff := was.Diff(is); diff != "" {
			return mismatch("the spec differs from the saved position's: %s", diff)
		}
	}
	switch {
	case saved.Version != now.Version:
		return mismatch("the position is of order version %d, not %d", saved.Version, now.Version)
	case saved.Rows < now.Rows && slices.Equal(saved.DatasetRows, []int{saved.Rows}):
		return mismatch("the data had %[1]d rows when the position was saved, and has %[2]d; after an append, "+
			"keep the old rows with Subset(ByRange(0, %[1]d)) (--range 0:%[1]d)", saved.Rows, now.Rows)
	case saved.Rows < now.Rows:
		return mismatch("the data had %d rows when the position was saved, and has %d; give the same subset, or after "+
			"an append keep the old rows with Subset(ByRange(0, oldLength)) (--range)", saved.Rows, now.Rows)
	case saved.Rows != now.Rows:
		return mismatch("the data had %d rows when the position was saved, and has %d", saved.Rows, now.Rows)
	case saved.Fingerprint != now.Fingerprint:
		return mismatch("the data has other contents, or another subset or mixture, than when the position was saved")
	case saved.Chunks != now.Chunks:
		return mismatch("the data has another chunk size than when the position was saved, which changes a window order")
	}
	return nil
}

// A cursor is a named position, shared by the loaders of that name.
type cursor struct {
	// Guarded by the store's lock.
	open   bool        // whether a loader has it
	recipe blocks.Ref  // zero if the state says all
	pin    *blocks.Pin // on the recipe, once open
	// original is the loader that last opened it, if the store alone could not make that again.
	original *Loader
	// restarted says that it was opened with Restart since the run state was last saved or replaced.
	restarted bool

	mu    sync.Mutex
	state LoaderState
	ended error
}

func (s *Store) openCursor(l *Loader, state LoaderState, restart bool, tables []sampler.Order) (*cursor, error) {
	name := l.name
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
	if c != nil && !restart {
		if err := c.snapshot().match(state); err != nil {
			return nil, s.adviseReturn(err, name, state)
		}
	}
	recipe, pin, err := s.keepRecipe(l.source, tables)
	if err != nil {
		return nil, err
	}
	if c != nil && restart {
		c.end(errs.Errorf(errs.ErrClosed, "it was restarted through another handle"))
	}
	if c == nil || restart {
		c = &cursor{state: state, restarted: restart}
		s.run.cursors[name] = c
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open, c.state.Datasets, c.state.DatasetRows = true, state.Datasets, state.DatasetRows
	if !s.file.ReadOnly() || restart {
		c.recipe, c.pin = recipe, pin
	}
	c.original = nil
	if s.file.ReadOnly() || slices.ContainsFunc(l.source.datasets(), func(d *Dataset) bool { return d.file != s.file }) {
		c.original = l
	}
	return c, nil
}

// adviseReturn adds to a loader's mismatch the newest checkpoint in which it has these settings, if there is one.
func (s *Store) adviseReturn(mismatch error, name string, state LoaderState) error {
	const searched = 100
	left := searched
	for e := range s.saved.history.newestFirst() {
		left--
		var head headManifest
		if left < 0 || s.file.Manifest(e.Head, &head) != nil {
			break
		}
		if l := head.loader(name); e.resumes() && l != nil && l.State.match(state) == nil {
			return fmt.Errorf("%w; or first roll back to checkpoint %d, which has it with these settings at step %d", mismatch, e.ID, l.State.Position.Step)
		}
	}
	return mismatch
}

// LoaderState returns the state of a named loader, which need not be open.
func (s *Store) LoaderState(name string) (LoaderState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.run.cursors[name]
	if c == nil {
		return LoaderState{}, errs.NotFoundf("%s has no loader %q", s.path, name)
	}
	return c.snapshot(), nil
}

func (c *cursor) snapshot() LoaderState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.Spec, state.Datasets, state.DatasetRows = slices.Clone(state.Spec), slices.Clone(state.Datasets), slices.Clone(state.DatasetRows)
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

// move is set for a loader, which may have ended.
func (c *cursor) move(at sampler.Position) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended == nil {
		c.state.Position = at
	}
	return c.ended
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
