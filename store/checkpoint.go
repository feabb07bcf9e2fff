package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samplestore/samplestore/store/internal/blocks"
)

// CheckpointOptions say what to keep with the run state.
type CheckpointOptions struct {
	// Step is the caller's count of its progress. The store only keeps it.
	Step int
	// Name, if set, keeps the checkpoint out of retention, until RemoveCheckpoint.
	// It must not be "latest" or only digits, which FindCheckpoint gives other meanings.
	Name string
	// Blobs are read to their ends: the model, the optimiser. An empty one is ErrInvalid.
	Blobs map[string]io.Reader
}

var errAmending = errorf(ErrInUse, "the run state is being amended")

// recording returns the edit that records the head as the checkpoint e, which it completes.
func (s *Store) recording(e *checkpointEntry) stateEdit {
	return func(next *savedState, head headManifest) {
		e.Head, e.Datasets = next.Head, head.datasets()
		*e = next.record(*e)
		next.history = next.history.retain(s.keep)
	}
}

func (h headManifest) datasets() (names []string) {
	for _, l := range h.Loaders {
		names = append(names, l.State.Datasets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// record appends a checkpoint under the next id.
func (state *savedState) record(e checkpointEntry) checkpointEntry {
	state.LastCheckpoint++
	e.ID, e.Time = state.LastCheckpoint, time.Now().UnixNano()
	if last := state.history.resumable(); last != nil && e.Origin != OriginRollback {
		e.Parent = last.ID
	}
	if state.history.paged = state.history.with(e); e.derived() {
		state.history = state.history.drop(state.history.surplus(defaultKeep, (*checkpointEntry).derived)...)
	}
	return e
}

// preserve keeps a head that is being replaced as the automatic checkpoint, unless a checkpoint has it.
func (state *savedState) preserve(head blocks.Ref) {
	if head.IsZero() || state.history.find(func(e *checkpointEntry) bool { return e.Head == head }) != nil {
		return
	}
	last := state.history.resumable()
	state.history = state.history.drop(state.history.surplus(0, func(e *checkpointEntry) bool { return e.Origin == OriginAutomatic })...)
	e := checkpointEntry{Origin: OriginAutomatic, Head: head}
	if last != nil {
		e.Step, e.From = last.Step, last.ID
	}
	state.record(e)
}

// Resume sets the run state to the newest checkpoint and returns that, so that no position or reservoir
// is ahead of the model. Open handles follow, and what the checkpoint lacks goes back to empty or step 0.
// The state replaced is kept as the automatic checkpoint. A store with no checkpoint gets one
// of its present state, at step 0 with no blobs. On a read-only store Resume writes nothing.
func (s *Store) Resume() (*Checkpoint, error) {
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	defer s.unlockTurn()
	e := s.saved.history.resumable()
	partial := s.saved.history.find(func(e *checkpointEntry) bool { return e.Origin == OriginSalvaged })
	switch {
	case s.amending:
		return nil, errAmending
	case e != nil:
		return s.returnTo(e, nil)
	case partial != nil: // starting again at step 0 would pass for a resume
		return nil, errorf(ErrCorrupt, "no checkpoint was salvaged whole; roll back to what is left of one, such as checkpoint %d, or remove them", partial.ID)
	case s.run.damage != nil:
		return nil, s.run.damage
	case s.file.ReadOnly():
		return s.describe(&checkpointEntry{Origin: OriginCheckpoint, Head: s.saved.Head}), nil
	}
	first := checkpointEntry{Origin: OriginCheckpoint}
	if err := s.saveRun(s.recording(&first)); err != nil {
		return nil, fmt.Errorf("checkpoint at step 0: %w", err)
	}
	return s.describe(&first), nil
}

// Rollback appends a copy of a checkpoint, sets the run state to it as Resume does, and returns the
// copy. The checkpoints that did not lead to the original are marked abandoned, and retention drops them first.
// A copy of the automatic checkpoint gets the blobs of the one that it continued, if that is still kept.
func (s *Store) Rollback(id int) (*Checkpoint, error) {
	if s.file.ReadOnly() {
		return nil, ErrReadOnly
	}
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	defer s.unlockTurn()
	if s.amending {
		return nil, errAmending
	}
	e, err := s.entry(id)
	if err != nil {
		return nil, err
	}
	parent := id
	if e.Origin == OriginAutomatic {
		e, parent = s.completed(*e), e.Parent
	}
	return s.returnTo(e, func(next *savedState) checkpointEntry {
		next.history = next.history.follow(parent)
		return next.record(checkpointEntry{Step: e.Step, Origin: OriginRollback, From: id, Parent: parent, Datasets: e.Datasets, Head: e.Head, Blobs: e.Blobs})
	})
}

// completed gives the automatic checkpoint what a run needs to resume from it: blobs, and pins on its datasets.
func (s *Store) completed(e checkpointEntry) *checkpointEntry {
	if from, err := s.entry(e.From); err == nil {
		e.Blobs = from.Blobs
	}
	var head headManifest
	_ = s.file.Manifest(e.Head, &head) // returnTo reports damage
	e.Datasets = head.datasets()
	return &e
}

// returnTo sets the run state to e, and commits that together with the checkpoint that add records, if any.
func (s *Store) returnTo(e *checkpointEntry, add func(*savedState) checkpointEntry) (*Checkpoint, error) {
	if err := s.checkForResume(e); err != nil {
		return nil, s.unusable(e, err)
	}
	p, err := s.prepare(e.Head)
	defer p.discard()
	if err != nil {
		return nil, s.unusable(e, err)
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	if !s.file.ReadOnly() && (add != nil || s.saved.Head != e.Head) {
		next := s.saved
		next.idle = add == nil
		if !errors.Is(s.run.damage, ErrCorrupt) { // nothing could be read from a copy of it
			next.preserve(next.Head)
		}
		if next.Head = e.Head; add != nil {
			e = new(add(&next))
		}
		stage := s.file.Stage()
		defer stage.Release()
		if err := s.commit(stage, next); err != nil {
			return nil, err
		}
	}
	p.apply()
	return s.describe(e), nil
}

// unusable explains why a checkpoint cannot be restored. If it is damaged, it names the newest that is not.
func (s *Store) unusable(e *checkpointEntry, cause error) error {
	if !errors.Is(cause, ErrCorrupt) {
		return fmt.Errorf("checkpoint %d: %w", e.ID, cause)
	}
	advice, checked := "no checkpoint is intact", map[blocks.Ref]error{}
	intact := s.saved.history.find(func(other *checkpointEntry) bool {
		return other.resumes() && other.ID != e.ID && s.checkWhole(other, checked) == nil
	})
	if intact != nil {
		advice = fmt.Sprintf("the newest intact one is checkpoint %d, at step %d: roll back to it", intact.ID, intact.Step)
	}
	return fmt.Errorf("checkpoint %d: %w; %s", e.ID, cause, advice)
}

// Amend changes the run state from outside the training program, all or nothing. If the store has
// checkpoints, the next Resume would undo a plain change. So change then runs on the newest checkpoint's
// state, and the result is a new checkpoint with the same step and blobs, outside retention's count.
// Otherwise the result is flushed, and the checkpoint is nil. Nothing else may use the store meanwhile.
func (s *Store) Amend(change func() error) (made *Checkpoint, err error) {
	before, base, err := s.beginAmend()
	if err != nil {
		return nil, err
	}
	defer before.release()
	err = errors.New("the change panicked")
	defer func() { made, err = s.endAmend(before.ref, base, err) }()
	return nil, change()
}

// endAmend saves the run state, or after an error goes back to the head that it had before.
func (s *Store) endAmend(before blocks.Ref, base *checkpointEntry, err error) (*Checkpoint, error) {
	if lockErr := s.lock(); lockErr != nil {
		return nil, cmp.Or(err, lockErr)
	}
	defer s.mu.Unlock()
	s.amending = false
	var made *Checkpoint
	if err == nil && base == nil {
		err = s.flush()
	} else if err == nil {
		err = s.saveRun(func(next *savedState, head headManifest) {
			next.preserve(before)
			made = s.describe(new(next.record(checkpointEntry{
				Step: base.Step, Origin: OriginAmend, From: base.ID, Datasets: head.datasets(), Head: next.Head, Blobs: base.Blobs,
			})))
		})
	}
	if err != nil {
		return nil, errors.Join(err, s.undo(before))
	}
	return made, nil
}

func (s *Store) beginAmend() (before *pin, base *checkpointEntry, err error) {
	if s.file.ReadOnly() {
		return nil, nil, ErrReadOnly
	}
	if err := s.lockToSave(); err != nil {
		return nil, nil, err
	}
	defer s.unlockTurn()
	if s.run.damage != nil {
		return nil, nil, s.run.damage
	}
	if s.amending {
		return nil, nil, errAmending
	}
	if err := s.flush(); err != nil {
		return nil, nil, err
	}
	if base = s.saved.history.resumable(); base != nil {
		if err := s.restore(base.Head); err != nil {
			return nil, nil, s.unusable(base, err)
		}
	}
	s.amending = true
	return s.pin(s.saved.Head), base, nil
}

// undo returns to a head as if nothing had been opened since: it also drops what was created.
func (s *Store) undo(head blocks.Ref) error {
	var m headManifest
	if err := s.file.Manifest(head, &m); err != nil {
		return err
	}
	for name := range s.run.reservoirs {
		if m.reservoir(name).IsZero() {
			s.run.reservoirs[name].retire()
			delete(s.run.reservoirs, name)
		}
	}
	for name, c := range s.run.cursors {
		if l := m.loader(name); l == nil || l.State.match(c.snapshot()) != nil {
			c.end(errorf(ErrClosed, "the change that opened it failed"))
			delete(s.run.cursors, name)
		}
	}
	return s.restore(head)
}
