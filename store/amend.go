package store

import (
	"cmp"
	"errors"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

var errAmending = errs.Errorf(errs.ErrInUse, "the run state is being amended")

// An amendment is a call of Amend whose change is running.
type amendment struct {
	base *state.Checkpoint // nil if the store has no checkpoint
	// The heads before the call, and at the start of the change.
	before, start *blocks.Pin
}

// Amend changes the run state from outside the training program, all or nothing. If the store has checkpoints,
// change runs on the state that Resume would give, so it never mixes with training that followed the newest. The
// result is then a new checkpoint with the same step and blobs, outside retention's count. Otherwise
// the result is flushed, and the checkpoint is nil. Nothing else may use the store meanwhile.
func (s *Store) Amend(change func() error) (made *Checkpoint, err error) {
	a, err := s.beginAmend()
	if err != nil {
		return nil, err
	}
	defer a.before.Release()
	defer a.start.Release()
	err = errors.New("the change panicked")
	defer func() { made, err = s.endAmend(a, err) }()
	return nil, change()
}

func (s *Store) beginAmend() (*amendment, error) {
	if s.file.ReadOnly() {
		return nil, ErrReadOnly
	}
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	defer s.unlockTurn()
	switch {
	case s.keeper.RunDamage != nil:
		return nil, s.keeper.RunDamage
	case s.amending:
		return nil, errAmending
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	base, start := s.keeper.Saved.History.Resumable(), s.keeper.Saved.Head
	if base != nil {
		stage := s.file.Stage()
		defer stage.Release()
		var err error
		if _, start, err = s.putPrepared(stage, base, false); err != nil {
			return nil, err
		}
		if err := s.restore(start); err != nil {
			return nil, s.unusable(base, err)
		}
	}
	s.amending = true
	return &amendment{base, blocks.NewPin(s.file, s.keeper.Saved.Head), blocks.NewPin(s.file, start)}, nil
}

// endAmend saves the run state, or after an error goes back to the head that it had before.
func (s *Store) endAmend(a *amendment, err error) (*Checkpoint, error) {
	if lockErr := s.keeper.LockOpen(); lockErr != nil {
		return nil, cmp.Or(err, lockErr)
	}
	defer s.keeper.Unlock()
	s.amending = false
	var made *Checkpoint
	if err == nil && a.base == nil {
		err = s.flush()
	} else if err == nil {
		err = s.saveRun(func(next *state.Saved, head state.Head) {
			aside := s.setAside(next, a.before.Ref, a.start.Ref)
			made = s.describe(new(next.RecordAmendment(a.base, head)))
			made.SetAside = aside
		})
	}
	if err != nil {
		return nil, errors.Join(err, s.undo(a.before.Ref))
	}
	return made, nil
}

// undo returns to a head as if nothing had been opened since: it also drops what was created.
func (s *Store) undo(head blocks.Ref) error {
	var m state.Head
	if err := s.file.Manifest(head, &m); err != nil {
		return err
	}
	for _, live := range s.lives() {
		live.DropAllBut(m)
	}
	return s.restore(head)
}
