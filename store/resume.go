package store

import (
	"errors"
	"fmt"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// Resume undoes the training that followed the newest checkpoint, and returns the checkpoint that the run state
// then is. Training is what a program did after its own Resume, Checkpoint or Rollback. Open handles follow, and
// the result's SetAside says what was undone, and which automatic checkpoint keeps it.
//
// Preparation stays: reservoirs that were filled, made, resized or removed, and loaders that were restarted or
// removed, or read and never by training, before the call or by a program that never trained. The result is then a new checkpoint of OriginAmend,
// with the same step and blobs. If a fill cannot be kept without training's samples, Resume is ErrMismatch: see ResumeAhead.
//
// A store with no checkpoint gets one of its present state, at step 0 with no blobs.
// On a read-only store Resume writes nothing.
func (s *Store) Resume() (*Checkpoint, error) { return s.resume(false) }

// ResumeAhead is Resume, but keeps the reservoirs for which that is refused, although they are ahead of the model.
// The other way on is Rollback to the newest checkpoint, which sets them aside.
func (s *Store) ResumeAhead() (*Checkpoint, error) { return s.resume(true) }

func (s *Store) resume(ahead bool) (*Checkpoint, error) {
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	defer s.unlockTurn()
	base := s.keeper.Saved.History.Resumable()
	if err := s.checkReplaceable(); err != nil {
		return nil, err
	}
	if base == nil {
		return s.startRun()
	}
	if err := s.checkForResume(base); err != nil {
		return nil, s.unusable(base, err)
	}
	if s.file.ReadOnly() {
		return s.resumeInMemory(base, ahead)
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	stage := s.file.Stage()
	defer stage.Release()
	head, ref, err := s.putPrepared(stage, base, ahead)
	if err != nil {
		return nil, err
	}
	next := s.keeper.Saved
	next.Idle = !ahead
	aside := s.setAside(&next, next.Head, ref)
	next.Head = ref
	to := *base
	if ref != base.Head {
		to = next.RecordAmendment(base, head)
	}
	return s.returnTo(stage, next, &to, base, aside)
}

// checkReplaceable says why Resume and Rollback must leave the run state as it is, if they must.
func (s *Store) checkReplaceable() error {
	switch {
	case s.amending:
		return errAmending
	case errors.Is(s.keeper.RunDamage, ErrVersion): // it is intact, and could not be set aside
		return s.keeper.RunDamage
	}
	return nil
}

// startRun is Resume on a store with no checkpoint to resume from.
func (s *Store) startRun() (*Checkpoint, error) {
	partial := s.keeper.Saved.History.Find(func(e *state.Checkpoint) bool { return e.Origin == OriginSalvaged })
	switch {
	case partial != nil: // starting again at step 0 would pass for a resume
		return nil, errs.Corruptf("no checkpoint was salvaged whole; roll back to what is left of one, such as checkpoint %d, or remove them", partial.ID)
	case s.keeper.RunDamage != nil:
		return nil, s.keeper.RunDamage
	case s.file.ReadOnly():
		return s.describe(&state.Checkpoint{Origin: OriginCheckpoint, Head: s.keeper.Saved.Head}), nil
	}
	first := state.Checkpoint{Origin: OriginCheckpoint}
	if err := s.saveRun(s.recording(&first)); err != nil {
		return nil, fmt.Errorf("checkpoint at step 0: %w", err)
	}
	s.training = true
	return s.describe(&first), nil
}

// resumeInMemory is Resume on a read-only store. Each call goes to where the first went.
func (s *Store) resumeInMemory(base *state.Checkpoint, ahead bool) (*Checkpoint, error) {
	head := s.resumed
	if head == nil {
		c, err := s.cut()
		if err != nil {
			return nil, err
		}
		c.release()
		s.markCollecting(c)
		p := s.newPreparer(base)
		p.markLoaders(c.Head, c.Restarted)
		now := state.Head{Loaders: c.Loaders, Reservoirs: p.last.Reservoirs}
		head = new(p.Over(p.base, now, ahead))
	}
	p, err := s.loadHead(*head)
	defer p.discard()
	if err != nil {
		return nil, s.unusable(base, err)
	}
	p.apply()
	s.resumed = head
	return s.describe(base), nil
}

// Rollback appends a copy of a checkpoint, sets the run state to exactly that, and returns the copy. What no checkpoint
// had is set aside, preparation too. The checkpoints that did not lead to the original are marked abandoned, and
// retention drops them first. A copy of an automatic checkpoint gets the blobs of the one that it continued.
func (s *Store) Rollback(id int) (*Checkpoint, error) {
	if s.file.ReadOnly() {
		return nil, ErrReadOnly
	}
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	defer s.unlockTurn()
	if err := s.checkReplaceable(); err != nil {
		return nil, err
	}
	e, err := s.keeper.Checkpoint(id)
	if err != nil {
		return nil, err
	}
	parent := id
	if e.Origin == OriginAutomatic {
		e, parent = s.completed(*e), e.Parent
	}
	if err := s.checkForResume(e); err != nil {
		return nil, s.unusable(e, err)
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	next := s.keeper.Saved
	var newest blocks.Ref
	if base := next.History.Resumable(); base != nil {
		newest = base.Head
	}
	aside := s.setAside(&next, next.Head, newest)
	next.Head, next.History = e.Head, next.History.Follow(parent)
	to := next.Record(state.Checkpoint{
		Origin: OriginRollback, From: id, Parent: parent,
		Step: e.Step, Datasets: e.Datasets, Head: e.Head, Blobs: e.Blobs,
	})
	stage := s.file.Stage()
	defer stage.Release()
	return s.returnTo(stage, next, &to, e, aside)
}

// completed gives an automatic checkpoint what a run needs to resume from it: blobs, and pins on its datasets.
func (s *Store) completed(e state.Checkpoint) *state.Checkpoint {
	if from, err := s.keeper.Checkpoint(e.From); err == nil {
		e.Blobs = from.Blobs
	}
	var head state.Head
	_ = s.file.Manifest(e.Head, &head) // the check that follows reports damage
	e.Datasets = head.Datasets()
	return &e
}

// returnTo commits next, whose head is that of its checkpoint to, and sets the run state to it.
// Errors speak of the checkpoint from, which that was made of.
func (s *Store) returnTo(stage *blocks.Stage, next state.Saved, to, from *state.Checkpoint, aside *SetAside) (*Checkpoint, error) {
	p, err := s.load(next.Head)
	defer p.discard()
	if err != nil {
		return nil, s.unusable(from, err)
	}
	if next.Head != s.keeper.Saved.Head || next.LastCheckpoint != s.keeper.Saved.LastCheckpoint {
		if err := s.keeper.Commit(stage, next); err != nil {
			return nil, err
		}
	}
	p.apply()
	s.training = true
	cp := s.describe(to)
	cp.SetAside = aside
	return cp, nil
}

// unusable explains why a checkpoint cannot be restored. If it is damaged, it names the newest that is not.
func (s *Store) unusable(e *state.Checkpoint, cause error) error {
	if !errors.Is(cause, ErrCorrupt) {
		return fmt.Errorf("checkpoint %d: %w", e.ID, cause)
	}
	advice, checked := "no checkpoint is intact", map[blocks.Ref]error{}
	intact := s.keeper.Saved.History.Find(func(other *state.Checkpoint) bool {
		return other.Resumes() && other.ID != e.ID && s.checkWhole(other, checked) == nil
	})
	if intact != nil {
		advice = fmt.Sprintf("the newest intact one is checkpoint %d, at step %d: roll back to it", intact.ID, intact.Step)
	}
	return fmt.Errorf("checkpoint %d: %w; %s", e.ID, cause, advice)
}
