package state

import (
	"cmp"
	"time"

	"github.com/samplestore/samplestore/internal/blocks"
)

// Values of Keep.
const (
	DefaultKeep = 5
	KeepAll     = -1
	// KeepUnknown keeps all, in a store that may have been told any number by release 0.1, which stored none.
	KeepUnknown = -2
)

// Record appends a checkpoint under the next id.
func (state *Saved) Record(e Checkpoint) Checkpoint {
	state.LastCheckpoint++
	e.ID, e.Time = state.LastCheckpoint, time.Now().UnixNano()
	if last := state.History.Resumable(); last != nil && e.Origin != OriginRollback {
		e.Parent = last.ID
	}
	state.History.List = state.History.With(e)
	if e.derived() {
		state.History = state.History.Drop(state.History.Surplus(DefaultKeep, (*Checkpoint).redundant)...)
	}
	return e
}

// RecordAmendment appends the state's head, which is head, as a checkpoint with the step and blobs of base.
func (state *Saved) RecordAmendment(base *Checkpoint, head Head) Checkpoint {
	return state.Record(Checkpoint{Step: base.Step, Origin: OriginAmend, From: base.ID, Datasets: head.Datasets(), Head: state.Head, Blobs: base.Blobs})
}

// ImpliedKeep returns what a state with no Keep must store to lose no checkpoint:
// KeepUnknown if it has more than the default, and otherwise 0.
func (state *Saved) ImpliedKeep() int {
	if len(state.History.Surplus(DefaultKeep, (*Checkpoint).Counted)) > 0 {
		return KeepUnknown
	}
	return 0
}

// StoredKeep returns the Keep that the state has, or is to be given.
func (state *Saved) StoredKeep() int {
	if state.Keep != 0 {
		return state.Keep
	}
	return cmp.Or(state.ImpliedKeep(), DefaultKeep)
}

// Retention returns how many counted checkpoints are kept, or KeepAll.
func (state *Saved) Retention() int { return max(state.StoredKeep(), KeepAll) }

// Preserve returns the id of a checkpoint that has a head, after making an automatic one if there is none.
// Of those that keep only positions, the new one replaces the last. Those with samples are left to retention.
func (state *Saved) Preserve(head blocks.Ref, onlyPositions bool) int {
	// An older one might expire before the checkpoints that follow have replaced its samples.
	for e := range state.History.NewestFirst() {
		if e.Head == head && !e.derived() {
			return e.ID
		}
		if e.Counted() {
			break
		}
	}
	state.History = state.History.Drop(state.History.Surplus(0, func(e *Checkpoint) bool { return e.OnlyPositions })...)
	state.SetAside = state.SetAside || !onlyPositions
	e := Checkpoint{Origin: OriginAutomatic, Head: head, OnlyPositions: onlyPositions}
	if last := state.History.Resumable(); last != nil {
		e.Step, e.From = last.Step, last.ID
	}
	return state.Record(e).ID
}

// Surplus returns all but keep of the checkpoints in a class: abandoned ones go first, and then the oldest.
func (h History) Surplus(keep int, class func(*Checkpoint) bool) []*Checkpoint {
	var followed, abandoned []*Checkpoint
	for e := range h.NewestFirst() {
		switch {
		case !class(e):
		case e.Abandoned:
			abandoned = append(abandoned, e)
		default:
			followed = append(followed, e)
		}
	}
	all := append(followed, abandoned...)
	return all[min(keep, len(all)):]
}

// Retain applies retention after a new checkpoint. Rollbacks, amendments and
// automatic checkpoints do not count, and go once keep counted checkpoints have followed them.
func (h History) Retain(keep int) History {
	if keep < 0 {
		return h
	}
	expired := h.Surplus(keep, (*Checkpoint).Counted)
	for e := range h.NewestFirst() {
		if e.Counted() {
			keep--
		} else if keep <= 0 && e.Name == "" && e.Origin != OriginSalvaged {
			expired = append(expired, e)
		}
	}
	return h.Drop(expired...)
}
