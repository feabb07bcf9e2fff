package replica

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// PlanPush decides what a push leaves on the remote. A store is whole if it lacks nothing that the remote was given.
//
//	New work in   A whole store               A partial one
//	neither       nothing, or its idle state  nothing
//	the store     its state                   its state, merged with what its pull left out
//	the remote    refused unless forced       refused
//	both          refused unless forced       refused
//
// A partial store that is off the remote's line sends its datasets and arrays, and leaves the remote's run as it is.
func PlanPush(local, remote Side, force, resend bool) (plan Plan, err error) {
	ours, err := loadDescent(local)
	if err != nil {
		return plan, err
	}
	theirs, err := loadDescent(remote)
	repairing := force && resend && errors.Is(err, errs.ErrCorrupt)
	if err != nil && !repairing {
		return plan, err
	}
	hasTheirs, hasOurs := ours.continues(theirs.LastWork()), theirs.continues(ours.LastWork())
	whole := ours.Partial == nil || ours.Partial.Identity() == theirs.Partial.Identity() || remote.Root.IsZero()
	same := theirs.continues(ours.ID()) && ours.Partial.Identity() == theirs.Partial.Identity()
	switch {
	case resend && !whole:
		return plan, conflictf("the store is a partial pull, so it cannot resend everything")
	case hasTheirs && hasOurs && (same || !whole) && !remote.Root.IsZero() && !resend:
		return plan, nil
	case whole && (hasTheirs || force):
		plan.Root = local.Root
		if plan.Root.IsZero() {
			plan.Root, err = plan.PutManifest(ours.Root)
		}
		return plan, err
	case hasTheirs && ours.Partial.Within == theirs.Partial.Identity():
		return planMerge(local, remote)
	case hasOurs && !hasTheirs:
		return plan, conflictf("the remote has newer work than the store; pull first")
	case whole:
		return plan, conflictf("%s; push to another URL, or force the push to discard what only the remote has", divergence(&ours, &theirs))
	}
	return plan, conflictf("the store is a partial pull, and would erase the remote's other work; push to another URL")
}

// planMerge puts back into a partial store's state what its pull left on the remote.
func planMerge(local, remote Side) (plan Plan, err error) {
	next, err := loadView(local)
	if err != nil {
		return plan, err
	}
	theirs, err := state.LoadState(remote, remote.Root)
	if err != nil {
		return plan, err
	}
	p, names := next.Partial, setOf(next.names())
	left := setOf(p.Objects)
	for o := range theirs.Objects.All() {
		if left[o.Name] && names[o.Name] {
			return plan, conflictf("%q would replace the remote's %s of that name, which the pull left out; push to another URL", o.Name, o.Kind)
		}
	}
	// It starts from the remote's pages, so that those with no change are not sent again.
	merged := theirs.Objects.Without(func(o *state.Object) bool { return !left[o.Name] && next.Objects.Get(o.Name) == nil })
	for o := range next.Objects.All() {
		if had := merged.Get(o.Name); had == nil || *had != *o {
			merged = merged.With(*o)
		}
	}
	next.Objects = merged
	next.Keep = cmp.Or(next.Keep, theirs.Keep)
	next.SetAside = next.SetAside || theirs.SetAside
	switch {
	case p.NoRun && (next.Head.Hash != p.Head || !next.History.Empty()):
		return plan, conflictf("the store's run would replace the remote's, which the pull left out; push to another URL")
	case p.NoRun:
		next.Head, next.History, next.LastCheckpoint = theirs.Head, theirs.History, theirs.LastCheckpoint
	case next.isOffLine(&theirs):
		err = next.checkOnlyRead(local, &theirs)
		next.Head, next.History = theirs.Head, theirs.History
		next.LastCheckpoint = max(next.LastCheckpoint, theirs.LastCheckpoint)
	case p.Choice != "":
		err = next.mergeHistory(remote, &theirs, p)
	}
	if err != nil {
		return plan, err
	}
	if err := next.checkLeftRun(local, remote, &theirs); err != nil {
		return plan, err
	}
	next.Partial = theirs.Partial
	plan.Root, err = next.Put(&plan)
	return plan, err
}

// checkLeftRun refuses a merged state in which the run that the pull left out could not resume.
// A whole store refuses such changes itself, but a partial one does not see what they break.
func (v *view) checkLeftRun(local, remote Side, theirs *state.Saved) error {
	var head state.Head
	if v.Head == theirs.Head {
		if err := remote.Manifest(v.Head, &head); err != nil {
			return err
		}
	}
	for _, r := range head.Reservoirs {
		if v.Objects.Get(r.Name) != nil {
			return conflictf("%q is the name of the remote's reservoir, which the pull left out; push to another URL", r.Name)
		}
	}
	left, readers := setOf(v.Partial.Checkpoints), map[string]*state.Checkpoint{}
	for e := range v.History.All() {
		for i := 0; (v.Partial.NoRun || left[e.ID]) && i < len(e.Datasets); i++ {
			readers[e.Datasets[i]] = e
		}
	}
	for was := range theirs.Objects.All() {
		reader, is := readers[was.Name], v.Objects.Get(was.Name)
		if reader == nil || was.Kind != state.KindDataset || is != nil && is.Manifest == was.Manifest {
			continue
		}
		var now blocks.Ref
		if is != nil && is.Kind == state.KindDataset {
			now = is.Manifest
		}
		continues, err := dataset.Continues(remote, local.File, was.Name, was.Manifest, now)
		if err != nil {
			return err
		}
		if !continues {
			return conflictf("the remote's checkpoint %d, which the pull left out, reads dataset %q, which the store has removed or replaced; "+
				"do that in a whole copy, or push to another URL", reader.ID, was.Name)
		}
	}
	return nil
}

// mergeHistory puts back the checkpoints that the pull left out, but for those that retention has dropped since.
func (v *view) mergeHistory(from blocks.ManifestReader, theirs *state.Saved, p *state.Partial) error {
	v.Keep = cmp.Or(v.Keep, v.ImpliedKeep(), theirs.ImpliedKeep())
	keep, remote := v.Retention(), theirs.History
	last := cmp.Or(remote.Resumable(), &state.Checkpoint{})
	// Another copy may have read from the head that was left out, and pushed it again.
	stillLeft := theirs.Head.Hash == p.LeftHead || last.ID < p.Spare
	hasTheirHead := func(e *state.Checkpoint) bool { return e.Head == theirs.Head || e.ID == p.Spare }
	switch {
	case p.Spare == 0:
	case v.Head.Hash == p.Head && v.LastCheckpoint == p.Spare:
		v.Head = theirs.Head
	case stillLeft && !theirs.Head.IsZero() && remote.Find(hasTheirHead) == nil:
		var head, base state.Head
		if err := cmp.Or(from.Manifest(theirs.Head, &head), from.Manifest(last.Head, &base)); err != nil {
			return err
		}
		hasSamples := len(reservoir.SamplesBeyond(from, head, base)) > 0
		v.SetAside = v.SetAside || hasSamples
		remote.List = remote.With(state.Checkpoint{
			ID: p.Spare, Step: last.Step, From: last.ID, Parent: last.ID,
			Time: time.Now().UnixNano(), Origin: state.OriginAutomatic, Head: theirs.Head, OnlyPositions: !hasSamples,
		})
	}
	// Those that the store has dropped may be the parents, or have the blobs, of some that it does not see.
	left := setOf(p.Checkpoints)
	dropped := func(e *state.Checkpoint) bool { return !left[e.ID] && v.History.Get(e.ID) == nil }
	remote = remote.Drop(remote.Surplus(0, dropped)...)
	// One that the remote lacks is new, or was dropped there by an earlier push and must not come back.
	adds := v.History.Find(func(e *state.Checkpoint) bool {
		return e.Origin == state.OriginCheckpoint && !sameCheckpoint(e, theirs.History.Get(e.ID))
	}) != nil
	v.History.List = slices.Concat(remote.List, v.History.List).Latest()
	if last := v.History.Resumable(); last != nil {
		v.History = v.History.Follow(last.ID)
	}
	if adds {
		v.History = v.History.Retain(keep)
	}
	return nil
}
