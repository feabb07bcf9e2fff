package store

import (
	"cmp"
	"io"

	"github.com/samplestore/samplestore/internal/state"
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

// recording returns the edit that records the head as the checkpoint e, which it completes.
func (s *Store) recording(e *state.Checkpoint) stateEdit {
	return func(next *state.Saved, head state.Head) {
		e.Head, e.Datasets = next.Head, head.Datasets()
		keep := cmp.Or(s.keeper.Keep, next.StoredKeep())
		if next.Partial == nil { // a partial pull sees too few checkpoints to tell the remote's retention
			next.Keep = keep
		}
		*e = next.Record(*e)
		next.History = next.History.Retain(keep)
	}
}

// Keep returns how many checkpoints without a name the store keeps, or -1 for all. Options.Keep sets it.
func (s *Store) Keep() int {
	s.keeper.Lock()
	defer s.keeper.Unlock()
	return cmp.Or(s.keeper.Keep, s.keeper.Saved.Retention())
}
