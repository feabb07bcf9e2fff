package store

import (
	"maps"
	"slices"

	"github.com/samplestore/samplestore/store/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/segments"
)

// A runCut is the run state at one instant, on its way to the file. It holds references and no lock.
type runCut struct {
	file       *blocks.File
	head       headManifest
	manifests  map[string]blocks.Ref // of the reservoirs; put adds those of the open ones
	reservoirs []reservoirCut        // the open ones
	pins       blocks.Refs
}

type reservoirCut struct {
	*reservoir
	cut    *segments.Cut
	header reservoirHeader
}

// cut takes the run state. Adds and batches wait only for the instant. The caller holds s.mu, and must release the cut.
func (s *Store) cut() (*runCut, error) {
	c := &runCut{file: s.file, manifests: map[string]blocks.Ref{}}
	if err := c.take(&s.run); err != nil {
		c.release()
		return nil, err
	}
	c.pins = slices.Collect(maps.Values(c.manifests))
	for _, l := range c.head.Loaders {
		c.pins = append(c.pins, l.Recipe)
	}
	s.file.Pin(c.pins...)
	return c, nil
}

func (c *runCut) take(run *runState) error {
	for _, r := range slices.SortedFunc(maps.Values(run.reservoirs), byRank) {
		if !r.open {
			c.manifests[r.name] = r.ref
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
		c.head.Loaders = append(c.head.Loaders, savedLoader{name, cursor.state, cursor.recipe})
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

// put stages the cut, and returns its head manifest, which is zero if there is no run state.
func (c *runCut) put(stage *blocks.Stage) (blocks.Ref, error) {
	for _, r := range c.reservoirs {
		saved, err := r.cut.Put(stage)
		if err == nil {
			c.manifests[r.name], err = stage.PutManifest(reservoirManifest{r.header, saved})
		}
		if err != nil {
			return blocks.Ref{}, err
		}
	}
	for _, name := range sortedKeys(c.manifests) {
		c.head.Reservoirs = append(c.head.Reservoirs, savedReservoir{name, c.manifests[name]})
	}
	if len(c.head.Loaders)+len(c.head.Reservoirs) == 0 {
		return blocks.Ref{}, nil
	}
	return stage.PutManifest(c.head)
}

// A stateEdit changes the state that is about to be committed with this head.
type stateEdit func(next *savedState, head headManifest)

// saveRun cuts the run state and commits it. The caller holds s.mu.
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

// commitCut commits a cut as the head, together with what edit changes.
// With no edit and no change it writes nothing. The caller holds s.mu.
func (s *Store) commitCut(stage *blocks.Stage, c *runCut, edit stateEdit) (err error) {
	next := s.saved
	if next.Head, err = c.put(stage); err != nil {
		return err
	}
	if edit != nil {
		edit(&next, c.head)
	}
	if edit == nil && next.Head == s.saved.Head {
		err = stage.Flush()
	} else {
		next.idle = s.onlyStartedOrRead(&next, c)
		err = s.commit(stage, next)
	}
	if err != nil {
		return err
	}
	for _, r := range c.reservoirs {
		r.cut.Stored()
	}
	return nil
}
