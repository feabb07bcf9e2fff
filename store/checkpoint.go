package store

import (
	"cmp"
	"io"
	"slices"
	"time"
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
func (s *Store) recording(e *checkpointEntry) stateEdit {
	return func(next *savedState, head headManifest) {
		e.Head, e.Datasets = next.Head, head.datasets()
		keep := cmp.Or(s.keep, next.retention())
		if next.Part == nil { // a partial pull sees too few checkpoints to tell the remote's retention
			next.Keep = keep
		}
		*e = next.record(*e)
		next.history = next.history.retain(keep)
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
	state.history.paged = state.history.with(e)
	if e.derived() {
		state.history = state.history.drop(state.history.surplus(defaultKeep, (*checkpointEntry).redundant)...)
	}
	return e
}

// recordAmendment appends the state's head, which is head, as a checkpoint with the step and blobs of base.
func (state *savedState) recordAmendment(base *checkpointEntry, head headManifest) checkpointEntry {
	return state.record(checkpointEntry{Step: base.Step, Origin: OriginAmend, From: base.ID, Datasets: head.datasets(), Head: state.Head, Blobs: base.Blobs})
}

// Keep returns how many checkpoints without a name the store keeps, or -1 for all. Options.Keep sets it.
func (s *Store) Keep() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.keep, s.saved.retention())
}

// retention returns the stored Keep. Release 0.1 stored none, and a store of its that
// has more checkpoints than the default was told to keep some other number, so it keeps all.
func (state *savedState) retention() int {
	switch {
	case state.Keep != 0:
		return state.Keep
	case len(state.history.surplus(defaultKeep, (*checkpointEntry).counted)) > 0:
		return keepAll
	}
	return defaultKeep
}
