package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// A runCut is the run state at one instant, on its way to the file. It holds references and no lock.
type runCut struct {
	file       *blocks.File
	head       state.Head     // without the open reservoirs, until they are put
	reservoirs []reservoirCut // the open ones
	restarted  []string       // loaders, since the last save
	pins       blocks.Refs
}

type reservoirCut struct {
	*reservoir
	cut    *segments.Cut
	header reservoirHeader
	saved  segments.Saved // once it is put
}

// cut takes the run state. Adds and batches wait only for the instant. The caller holds the keeper's lock, and must release the cut.
func (s *Store) cut() (*runCut, error) { return cutOf(s.file, &s.run) }

func cutOf(file *blocks.File, run *runState) (*runCut, error) {
	c := &runCut{file: file}
	if err := c.take(run); err != nil {
		c.release()
		return nil, err
	}
	for _, r := range c.head.Reservoirs {
		c.pins = append(c.pins, r.Manifest)
	}
	for _, l := range c.head.Loaders {
		c.pins = append(c.pins, l.Recipe)
	}
	file.Pin(c.pins...)
	return c, nil
}

func (c *runCut) take(run *runState) error {
	for _, r := range slices.SortedFunc(maps.Values(run.reservoirs), byRank) {
		if !r.open {
			c.head.Reservoirs = append(c.head.Reservoirs, state.Reservoir{r.name, r.ref})
			continue
		}
		r.resizing.Lock()
		defer r.resizing.Unlock()
		cut, err := r.set.BeginCut()
		if err != nil {
			return r.about(err)
		}
		defer cut.Detach()
		c.reservoirs = append(c.reservoirs, reservoirCut{reservoir: r, cut: cut})
	}
	// Each part stays stopped until all have been taken.
	for i := range c.reservoirs {
		r := &c.reservoirs[i]
		r.header = r.freeze()
		defer r.thaw()
		r.cut.Take()
	}
	for _, name := range sortedKeys(run.cursors) {
		cursor := run.cursors[name]
		cursor.mu.Lock()
		defer cursor.mu.Unlock()
		c.head.Loaders = append(c.head.Loaders, state.Loader{name, cursor.state, cursor.recipe})
		if cursor.restarted {
			c.restarted = append(c.restarted, name)
		}
	}
	return nil
}

// release must follow that of the stage that the cut was put in, which may still be reading its memory.
func (c *runCut) release() {
	for _, r := range c.reservoirs {
		r.cut.Release()
	}
	c.file.Unpin(c.pins...)
}

// putReservoirs stages the open reservoirs, which completes the cut's head.
func (c *runCut) putReservoirs(stage *blocks.Stage) (err error) {
	for i := range c.reservoirs {
		r := &c.reservoirs[i]
		if r.saved, err = r.cut.Put(stage); err != nil {
			return err
		}
		ref, err := stage.PutManifest(reservoirManifest{r.header, r.saved})
		if err != nil {
			return err
		}
		c.head.Reservoirs = append(c.head.Reservoirs, state.Reservoir{r.name, ref})
	}
	c.head.Sort()
	return nil
}

// A stateEdit changes the state that is about to be committed with this head.
type stateEdit func(next *state.Saved, head state.Head)

// saveRun cuts the run state and commits it. The caller holds s.keeper.
func (s *Store) saveRun(edit stateEdit) error {
	c, err := s.cut()
	if err != nil {
		return err
	}
	defer c.release()
	stage := s.file.Stage()
	defer stage.Release()
	return s.commitCut(stage, c, edit)
}

// commitCut commits a cut as the head, and as the checkpoint that edit records, if there is one.
// With no edit and no change it writes nothing. The caller holds s.keeper.
func (s *Store) commitCut(stage *blocks.Stage, c *runCut, edit stateEdit) (err error) {
	if err := c.putReservoirs(stage); err != nil {
		return err
	}
	var changes preparer
	if edit == nil {
		changes = s.markPreparation(c)
	}
	next := s.keeper.Saved
	if next.Head, err = c.head.Put(stage); err != nil {
		return err
	}
	if edit != nil {
		edit(&next, c.head)
	}
	sameKeep := s.keeper.Keep == 0 || s.keeper.Keep == s.keeper.Saved.Keep
	if edit == nil && next.Head == s.keeper.Saved.Head && sameKeep {
		err = cmp.Or(stage.Flush(), s.file.CheckPlace())
	} else {
		next.Idle = !changes.worked && s.onlyStartedOrRead(&next, c)
		err = s.keeper.Commit(stage, next)
	}
	if err != nil {
		return err
	}
	for _, r := range c.reservoirs {
		r.cut.Stored()
	}
	for _, name := range c.restarted {
		s.run.cursors[name].restarted = false
	}
	s.touched = changes.touched
	return nil
}
