package store

import (
	"cmp"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// A runCut is the run state at one instant, on its way to the file. It holds references and no lock.
type runCut struct {
	state.Draft // complete once the parts are put
	parts       []state.Cut
	// forModel says that it is the cut of a call to Checkpoint, which gave step.
	forModel bool
	step     int
}

// cut takes the run state. Adds and batches wait only for the instant.
// The caller holds the keeper's lock, and must release the cut.
func (s *Store) cut() (*runCut, error) {
	c := new(runCut)
	if err := c.take(s.lives()); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *runCut) take(lives []state.Live) error {
	for _, live := range lives {
		part, err := live.Take(&c.Draft)
		if err != nil {
			return err
		}
		defer part.Resume() // each stays stopped until all have been taken
		c.parts = append(c.parts, part)
	}
	return nil
}

// release must follow that of the stage that the cut was put in, which may still be reading its memory.
func (c *runCut) release() {
	for _, part := range c.parts {
		part.Release()
	}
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
	for _, part := range c.parts {
		if err := part.Put(stage, &c.Head); err != nil {
			return err
		}
	}
	collected := s.markCollecting(c)
	var changes preparer
	if edit == nil {
		changes = s.markPreparation(stage, &c.Draft)
	}
	next := s.keeper.Saved
	if next.Head, err = c.Put(stage); err != nil {
		return err
	}
	if edit != nil {
		edit(&next, c.Head)
	}
	sameKeep := s.keeper.Keep == 0 || s.keeper.Keep == s.keeper.Saved.Keep
	if edit == nil && next.Head == s.keeper.Saved.Head && sameKeep {
		err = cmp.Or(stage.Flush(), s.file.CheckPlace())
	} else {
		next.Idle = !changes.worked && s.onlyStartedOrRead(stage, &next, c.Head)
		err = s.keeper.Commit(stage, next)
	}
	if err != nil {
		return err
	}
	for _, part := range c.parts {
		part.Stored()
	}
	s.touched = changes.touched
	s.collecting, s.collected = collectingIn(c.Head), collected
	return nil
}
