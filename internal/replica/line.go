package replica

import (
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// lineEnd returns the id of the newest checkpoint or rollback, or 0. Only those choose which model a run goes on from.
func lineEnd(h state.History) int {
	e := h.Find(func(e *state.Checkpoint) bool {
		return e.Origin == state.OriginCheckpoint || e.Origin == state.OriginRollback
	})
	if e == nil {
		return 0
	}
	return e.ID
}

// shared returns the newest checkpoint that a run can resume from and the remote has too, or nil.
func (v *view) shared(theirs *state.Saved) *state.Checkpoint {
	return v.History.Find(func(e *state.Checkpoint) bool { return e.Resumes() && sameCheckpoint(e, theirs.History.Get(e.ID)) })
}

// isOffLine reports whether the store was pulled at less than the remote would resume from,
// and has made no checkpoint or rollback since. Its run must then not take the place of the remote's.
func (v *view) isOffLine(theirs *state.Saved) bool {
	p := v.Partial
	if p == nil || p.Choice == "" || p.Choice == state.Latest || lineEnd(v.History) > lineEnd(theirs.History) {
		return false
	}
	at := 0
	if e := v.shared(theirs); e != nil {
		at = e.ID
	}
	if p.LeftPrepared && at < p.Spare {
		return true
	}
	left := setOf(p.Checkpoints)
	return theirs.History.Find(func(e *state.Checkpoint) bool {
		return e.Resumes() && !e.Abandoned && left[e.ID] && e.ID > at && e.ID != p.Spare
	}) != nil
}

// checkOnlyRead refuses a store that is off the remote's line, if leaving its run behind would lose a change to a reservoir.
func (v *view) checkOnlyRead(local blocks.ManifestReader, theirs *state.Saved) error {
	var pulled state.Head
	if e := v.shared(theirs); e != nil {
		if err := local.Manifest(e.Head, &pulled); err != nil {
			return err
		}
	}
	unsent := v.History.Without(func(e *state.Checkpoint) bool { return sameCheckpoint(e, theirs.History.Get(e.ID)) })
	for _, e := range append(unsent.Flat(), state.Checkpoint{Head: v.Head}) {
		var head state.Head
		if err := local.Manifest(e.Head, &head); err != nil {
			return err
		}
		if e.Head.Hash != v.Partial.Head && !reservoir.AllOnlyDrawn(local, pulled, head) {
			return conflictf("the store has changed the reservoirs of checkpoint %s, and the remote's run has gone on from there; to add to "+
				"that run, pull %q to another path and make the change there, or to take the run back, make a checkpoint first",
				v.Partial.Choice, state.Latest)
		}
	}
	return nil
}

// keepAmendments puts back the amendments of a store that is off the remote's line, which no push sends.
func (v *view) keepAmendments(ours *view, remote state.History, after int) error {
	for _, e := range slices.DeleteFunc(ours.History.Flat(), func(e state.Checkpoint) bool { return e.ID <= after || !e.Resumes() }) {
		if remote.Get(e.ID) != nil {
			return conflictf("the store and the remote each have a checkpoint %d of their own; pull to another path", e.ID)
		}
		v.History.List = v.History.With(e)
		v.LastCheckpoint = max(v.LastCheckpoint, e.ID)
	}
	return nil
}
