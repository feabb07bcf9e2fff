package loader

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// newState returns the state at step 0, and the spec's tables that it leaves out.
func newState(source dataset.Source, spec sampler.Spec) (place state.LoaderState, tables []sampler.Order, err error) {
	sum, err := dataset.Fingerprint(source)
	if err != nil {
		return place, nil, err
	}
	place = state.LoaderState{
		Order: sampler.Spec{Order: spec.Order}.String(), Version: spec.Version(),
		Rows: source.Len(), Fingerprint: fmt.Sprintf("%016x", sum),
	}
	lengths := map[string]int{}
	for _, d := range dataset.Under(source) {
		lengths[d.Name()] = max(lengths[d.Name()], d.Len())
	}
	for _, name := range slices.Sorted(maps.Keys(lengths)) {
		place.Datasets = append(place.Datasets, name)
		place.DatasetRows = append(place.DatasetRows, lengths[name])
	}
	if slices.ContainsFunc(spec.Orders(), func(o sampler.Order) bool { _, ok := o.(sampler.Window); return ok }) {
		sum, err := dataset.HashChunks(source)
		if err != nil {
			return place, nil, err
		}
		place.Chunks = fmt.Sprintf("%016x", sum)
	}
	spec.Epochs = 0
	spec, tables = detachTables(spec)
	place.Spec, err = json.Marshal(spec)
	return place, tables, err
}

// matchStates says why a saved position means nothing to a loader with the state now, if it does not.
func matchStates(saved, now state.LoaderState) error {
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
	state state.LoaderState
	ended error
}

func (g *Group) openCursor(l *Loader, place state.LoaderState, restart bool, tables []sampler.Order) (*cursor, error) {
	name := l.name
	if name == "" {
		return &cursor{state: place}, nil
	}
	if err := state.CheckName(name); err != nil {
		return nil, err
	}
	if err := g.keeper.LockRun(); err != nil {
		return nil, err
	}
	defer g.keeper.Unlock()
	c := g.cursors[name]
	if c != nil && !restart {
		if err := matchStates(c.snapshot(), place); err != nil {
			if c = g.beforeRestart(name, place); c == nil {
				return nil, g.adviseReturn(err, name, place)
			}
		}
	}
	recipe, pin, err := g.keepRecipe(l.source, tables)
	if err != nil {
		return nil, err
	}
	if c != nil && restart {
		c.end(errs.Errorf(errs.ErrClosed, "it was restarted through another handle"))
	}
	if c == nil || restart {
		c = &cursor{state: place, restarted: restart}
	}
	g.cursors[name] = c
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open, c.state.Datasets, c.state.DatasetRows = true, place.Datasets, place.DatasetRows
	if !g.keeper.File.ReadOnly() || restart {
		c.recipe, c.pin = recipe, pin
	}
	c.original = nil
	if g.keeper.File.ReadOnly() || !dataset.AllIn(l.source, g.datasets) {
		c.original = l
	}
	return c, nil
}

// SameStream reports whether two positions are of the same settings and data.
func SameStream(a, b state.LoaderState) bool { return matchStates(a, b) == nil }

// beforeRestart returns a loader as the newest checkpoint has it, if it has these settings there and
// training has since given it others, which Resume would undo. Otherwise it returns nil.
func (g *Group) beforeRestart(name string, place state.LoaderState) *cursor {
	base := g.keeper.Saved.History.Resumable()
	if base == nil || !g.HasUnopened(name) {
		return nil
	}
	var was, now state.Head
	if cmp.Or(g.keeper.File.Manifest(base.Head, &was), g.keeper.File.Manifest(g.keeper.Saved.Head, &now)) != nil {
		return nil
	}
	l := was.Loader(name)
	if l == nil || !SameStream(l.State, place) || now.PreparedOn(base).Loaders[name] != "" {
		return nil
	}
	return &cursor{state: l.State, recipe: l.Recipe}
}

// adviseReturn adds to a loader's mismatch the newest checkpoint in which it has these settings, if there is one.
func (g *Group) adviseReturn(mismatch error, name string, place state.LoaderState) error {
	const searched = 100
	left := searched
	for e := range g.keeper.Saved.History.NewestFirst() {
		left--
		var head state.Head
		if left < 0 || g.keeper.File.Manifest(e.Head, &head) != nil {
			break
		}
		if l := head.Loader(name); e.Resumes() && l != nil && matchStates(l.State, place) == nil {
			return fmt.Errorf("%w; or first roll back to checkpoint %d, which has it with these settings at step %d", mismatch, e.ID, l.State.Position.Step)
		}
	}
	return mismatch
}

func (c *cursor) snapshot() state.LoaderState {
	c.mu.Lock()
	defer c.mu.Unlock()
	place := c.state
	place.Spec, place.Datasets, place.DatasetRows = slices.Clone(place.Spec), slices.Clone(place.Datasets), slices.Clone(place.DatasetRows)
	return place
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
