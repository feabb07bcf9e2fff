package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/samplestore/samplestore/internal/blob"
	"github.com/samplestore/samplestore/internal/state"
)

// A PendingCheckpoint has its run state, and may still be reading its blobs.
type PendingCheckpoint struct {
	store   *Store
	options CheckpointOptions
	cut     *runCut
	// background says that the call which began it does not wait for it.
	background bool

	// claimed says that a caller has been or will be given the outcome.
	claimed atomic.Bool
	done    chan struct{}
	made    *Checkpoint
	err     error
}

// Checkpoint saves every position and reservoir as they are at the call, with the blobs, all or nothing,
// and is durable when it returns. It writes only what changed. Adds and reads go on meanwhile.
func (s *Store) Checkpoint(o CheckpointOptions) (*Checkpoint, error) {
	p, err := s.beginCheckpoint(o, false)
	if err != nil {
		return nil, err
	}
	p.claimed.Store(true)
	p.finish()
	return p.Result()
}

// BackgroundCheckpoint is Checkpoint, but returns once it has taken the run state.
// The blobs are read afterwards, and must not change until Result returns.
//
// Checkpoints commit in the order of their calls. Checkpoint, BackgroundCheckpoint, Flush, Resume, Rollback,
// Amend, Backup, a push and Close first wait for a pending one. If that failed and Result was not called,
// the next of them returns the failure, once. It has then done nothing, and can be called again.
func (s *Store) BackgroundCheckpoint(o CheckpointOptions) (*PendingCheckpoint, error) {
	p, err := s.beginCheckpoint(o, true)
	if err != nil {
		return nil, err
	}
	go p.finish()
	return p, nil
}

// Result waits until the checkpoint is durable or has failed.
func (p *PendingCheckpoint) Result() (*Checkpoint, error) {
	p.claimed.Store(true)
	<-p.done
	return p.made, p.err
}

// beginCheckpoint takes the cut. Unless it fails it keeps the store's turn, for finish to end.
func (s *Store) beginCheckpoint(o CheckpointOptions, background bool) (*PendingCheckpoint, error) {
	if s.file.ReadOnly() {
		return nil, ErrReadOnly
	}
	if o.Name != "" {
		if err := state.CheckCheckpointName(o.Name); err != nil {
			return nil, err
		}
	}
	if err := s.lockToSave(); err != nil {
		return nil, err
	}
	c, err := s.cutForCheckpoint()
	if err != nil {
		s.unlockTurn()
		return nil, err
	}
	c.forModel, c.step = true, o.Step
	o.Blobs = maps.Clone(o.Blobs) // the caller may fill its map again
	p := &PendingCheckpoint{store: s, options: o, cut: c, background: background, done: make(chan struct{})}
	s.pending = p
	s.keeper.Unlock()
	return p, nil
}

func (s *Store) cutForCheckpoint() (*runCut, error) {
	switch {
	case s.keeper.RunDamage != nil:
		return nil, s.keeper.RunDamage
	case s.amending:
		return nil, errAmending
	}
	return s.cut()
}

func (p *PendingCheckpoint) finish() {
	defer func() {
		p.cut.release()
		p.cut, p.options.Blobs = nil, nil
		close(p.done)
		<-p.store.turn
	}()
	p.err = errors.New("the reader of a blob panicked")
	p.made, p.err = p.commit()
	if p.err != nil {
		p.err = fmt.Errorf("checkpoint at step %d: %w", p.options.Step, p.err)
	}
}

func (p *PendingCheckpoint) commit() (*Checkpoint, error) {
	s := p.store
	stage := s.file.Stage()
	defer stage.Release()
	blobs, err := blob.PutAll(stage, p.options.Blobs)
	if err != nil {
		return nil, err
	}
	if err := s.keeper.LockOpen(); err != nil {
		return nil, err
	}
	defer s.keeper.Unlock()
	e := state.Checkpoint{Step: p.options.Step, Name: p.options.Name, Origin: OriginCheckpoint, Blobs: blobs}
	if err := s.commitCut(stage, p.cut, s.recording(&e)); err != nil {
		return nil, err
	}
	s.training = true
	return s.describe(&e), nil
}

// lockTurn is lock for a call that must not pass a pending checkpoint. It is undone by unlockTurn.
func (s *Store) lockTurn() error {
	s.turn <- struct{}{}
	err := s.keeper.LockOpen()
	if err != nil {
		<-s.turn
	}
	return err
}

func (s *Store) unlockTurn() {
	s.keeper.Unlock()
	<-s.turn
}

// lockToSave is lockTurn, but fails once for a background checkpoint whose failure nobody has seen.
func (s *Store) lockToSave() error {
	if err := s.lockTurn(); err != nil {
		return err
	}
	last := s.pending
	s.pending = nil
	if last == nil {
		return nil
	}
	err := last.claimFailure()
	if err != nil {
		s.unlockTurn()
	}
	return err
}

// claimFailure returns the failure of a checkpoint that has ended, unless a caller has been given its outcome.
func (p *PendingCheckpoint) claimFailure() error {
	if p.err == nil || p.claimed.Swap(true) {
		return nil
	}
	return fmt.Errorf("in the background: %w", p.err)
}

// AwaitCheckpoint waits for the background checkpoint that is pending at the call, if one is, and
// returns its failure unless a caller has been given that. It delays no other call.
func (s *Store) AwaitCheckpoint(ctx context.Context) error {
	s.keeper.Lock()
	p := s.pending
	s.keeper.Unlock()
	if p == nil || !p.background {
		return nil
	}
	select {
	case <-p.done:
		return p.claimFailure()
	case <-ctx.Done():
		return ctx.Err()
	}
}
