package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samplestore/samplestore/store/internal/replica"
)

// planPush decides what a push leaves on the remote. A store is whole if it lacks nothing that the remote was given.
//
//	New work in   A whole store               A partial one
//	neither       nothing, or its idle state  nothing
//	the store     its state                   its state, merged with what its pull left out
//	the remote    refused unless forced       refused
//	both          refused unless forced       refused
func planPush(local, remote replica.State, force, resend bool) (plan replica.Plan, err error) {
	ours, err := loadDescent(local)
	if err != nil {
		return plan, err
	}
	theirs, err := loadDescent(remote)
	repairing := force && resend && errors.Is(err, ErrCorrupt)
	if err != nil && !repairing {
		return plan, err
	}
	hasTheirs, hasOurs := ours.continues(theirs.lastWork()), theirs.continues(ours.lastWork())
	whole := ours.Part == nil || ours.Part.id() == theirs.Part.id() || remote.Root.IsZero()
	same := theirs.continues(ours.id()) && ours.Part.id() == theirs.Part.id()
	switch {
	case resend && !whole:
		return plan, conflictf("the store is a partial pull, so it cannot resend everything")
	case hasTheirs && hasOurs && (same || !whole) && !remote.Root.IsZero() && !resend:
		return plan, nil
	case whole && (hasTheirs || force):
		plan.Root = local.Root
		if plan.Root.IsZero() {
			plan.Root, err = plan.PutManifest(ours.rootManifest)
		}
		return plan, err
	case hasTheirs && ours.Part.Within == theirs.Part.id():
		return planMerge(local, remote)
	case hasOurs && !hasTheirs:
		return plan, conflictf("the remote has newer work than the store; pull first")
	case whole:
		return plan, conflictf("%s; push to another URL, or force the push to discard what only the remote has", divergence(&ours, &theirs))
	}
	return plan, conflictf("the store is a partial pull, and would erase the remote's other work; push to another URL")
}

// planMerge puts back into a partial store's state what its pull left on the remote.
func planMerge(local, remote replica.State) (plan replica.Plan, err error) {
	next, err := loadView(local)
	if err != nil {
		return plan, err
	}
	theirs, err := loadState(remote, remote.Root)
	if err != nil {
		return plan, err
	}
	p, names := next.Part, setOf(next.names())
	left := setOf(p.Objects)
	for o := range theirs.objects.all() {
		if left[o.Name] && names[o.Name] {
			return plan, conflictf("%q would replace the remote's %s of that name, which the pull left out; push to another URL", o.Name, o.Kind)
		}
	}
	// It starts from the remote's pages, so that those with no change are not sent again.
	merged := theirs.objects.without(func(o *object) bool { return !left[o.Name] && next.objects.get(o.Name) == nil })
	for o := range next.objects.all() {
		if had := merged.get(o.Name); had == nil || *had != *o {
			merged = merged.with(*o)
		}
	}
	next.objects = merged
	switch {
	case p.NoRun && (next.Head.Hash != p.Head || !next.history.empty()):
		return plan, conflictf("the store's run would replace the remote's, which the pull left out; push to another URL")
	case p.NoRun:
		next.Head, next.history, next.LastCheckpoint = theirs.Head, theirs.history, theirs.LastCheckpoint
		next.Keep = theirs.Keep
	case p.Choice != "":
		next.mergeHistory(&theirs, p)
	}
	if err := next.checkLeftRun(local, remote, &theirs); err != nil {
		return plan, err
	}
	next.Part = theirs.Part
	plan.Root, err = next.put(&plan)
	return plan, err
}

// checkLeftRun refuses a merged state in which the run that the pull left out could not resume.
// A whole store refuses such changes itself, but a partial one does not see what they break.
func (v *view) checkLeftRun(local, remote replica.State, theirs *savedState) error {
	var head headManifest
	if v.Head == theirs.Head {
		if err := remote.Manifest(v.Head, &head); err != nil {
			return err
		}
	}
	for _, r := range head.Reservoirs {
		if v.objects.get(r.Name) != nil {
			return conflictf("%q is the name of the remote's reservoir, which the pull left out; push to another URL", r.Name)
		}
	}
	left, readers := setOf(v.Part.Checkpoints), map[string]*checkpointEntry{}
	for e := range v.history.all() {
		for i := 0; (v.Part.NoRun || left[e.ID]) && i < len(e.Datasets); i++ {
			readers[e.Datasets[i]] = e
		}
	}
	for was := range theirs.objects.all() {
		reader, is := readers[was.Name], v.objects.get(was.Name)
		if reader == nil || was.Kind != KindDataset || is != nil && is.Manifest == was.Manifest {
			continue
		}
		var before, now datasetManifest
		err := remote.Manifest(was.Manifest, &before)
		if err == nil && is != nil && is.Kind == KindDataset {
			err = local.Manifest(is.Manifest, &now)
		}
		continues := false
		if err == nil {
			continues, err = (&Dataset{name: was.Name, file: local.File, m: now}).continues(&before)
		}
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
func (state *savedState) mergeHistory(theirs *savedState, p *part) {
	keep := state.retention()
	if state.Keep == 0 && keep != keepAll {
		keep = theirs.retention()
	}
	remote := theirs.history
	hasTheirHead := func(e *checkpointEntry) bool { return e.Head == theirs.Head || e.ID == p.Spare }
	switch {
	case p.Spare == 0:
	case state.Head.Hash == p.Head && state.LastCheckpoint == p.Spare:
		state.Head = theirs.Head
	case theirs.Head.Hash == p.LeftHead && !theirs.Head.IsZero() && remote.find(hasTheirHead) == nil:
		last := cmp.Or(remote.resumable(), &checkpointEntry{})
		remote.paged = remote.with(checkpointEntry{ID: p.Spare, Step: last.Step, From: last.ID, Parent: last.ID, Time: time.Now().UnixNano(), Origin: OriginAutomatic, Head: theirs.Head})
	}
	// Those that the store has dropped may be the parents, or have the blobs, of some that it does not see.
	left := setOf(p.Checkpoints)
	remote = remote.drop(remote.surplus(0, func(e *checkpointEntry) bool { return !left[e.ID] && state.history.get(e.ID) == nil })...)
	byID := map[int]checkpointEntry{}
	for _, h := range []history{remote, state.history} {
		for e := range h.newestFirst() {
			byID[e.ID] = *e
		}
	}
	// One that the remote lacks is new, or was dropped there by an earlier push and must not come back.
	adds := state.history.find(func(e *checkpointEntry) bool {
		return e.Origin == OriginCheckpoint && !sameCheckpoint(e, theirs.history.get(e.ID))
	}) != nil
	state.history.paged = pagesOf(slices.SortedFunc(maps.Values(byID), func(a, b checkpointEntry) int { return cmp.Compare(a.ID, b.ID) }))
	if last := state.history.resumable(); last != nil {
		state.history = state.history.follow(last.ID)
	}
	if adds {
		state.history = state.history.retain(keep)
	}
}
