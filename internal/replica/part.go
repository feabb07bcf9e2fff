package replica

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// A view is a saved state with its head decoded.
type view struct {
	state.Saved
	head state.Head
}

func loadView(at Side) (v view, err error) {
	v.Saved, err = state.LoadState(at, at.Root)
	if err == nil {
		err = at.Manifest(v.Head, &v.head)
	}
	return v, err
}

func (v *view) names() (names []string) {
	for o := range v.Objects.All() {
		names = append(names, o.Name)
	}
	for _, r := range v.head.Reservoirs {
		names = append(names, r.Name)
	}
	for _, l := range v.head.Loaders {
		names = append(names, l.Name)
	}
	return names
}

// lacks says what the view does not have of a selection, and what it has instead.
// That is not ErrNotFound, which a job takes for its first start.
func (v *view) lacks(want Selection) error {
	switch e := v.History.Lookup(want.Checkpoint); {
	case want.Checkpoint == "", want.Checkpoint == state.Latest:
	case e == nil:
		var kept []string
		for e := range v.History.NewestFirst() {
			kept = append(kept, fmt.Sprintf("%d (step %d)", e.ID, e.Step))
		}
		return errs.Invalidf("it has no checkpoint %q; it has %s", want.Checkpoint, errs.FirstFew(kept))
	case !e.Resumes():
		return errs.Invalidf("its checkpoint %d is %s, so no run resumes from it; pull everything, and roll back to it", e.ID, e.Origin)
	}
	names := v.names()
	held := setOf(names)
	for _, name := range want.Objects {
		if !held[name] {
			return errs.Invalidf("it has nothing named %q; it has %s", name, errs.FirstFew(names))
		}
	}
	return nil
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// choose narrows the plan to the wanted part of the remote, and what the local store already has.
func choose(local, remote Side, want Selection, force bool, plan *Plan) (*state.Root, error) {
	ours, err := loadView(local)
	if err != nil {
		return nil, err
	}
	v, err := loadView(remote)
	if err != nil {
		return nil, err
	}
	if err := v.lacks(Selection{Checkpoint: want.Checkpoint}); err != nil {
		return nil, err
	}
	p := &state.Partial{Within: v.Partial.Identity(), LeftHead: v.Head.Hash}
	whole := v
	switch {
	case want.Checkpoint != "":
		err = v.keepCheckpoint(remote, want.Checkpoint, &ours, p)
	case ours.Partial == nil || ours.Partial.Choice == "":
	case force:
		err = v.keepCheckpoint(remote, ours.following(&v.Saved), &ours, p)
	default:
		err = v.keepOurRun(remote, &ours, p)
	}
	if err != nil {
		return nil, err
	}
	if err := v.lacks(Selection{Objects: want.Objects}); err != nil {
		return nil, err
	}
	p.LeftPrepared = p.Spare != 0 && whole.isPrepared()
	if want.Checkpoint == state.Latest {
		plan.LeftSamples = reservoir.SamplesBeyond(remote, whole.head, v.head)
	}
	names := setOf(append(ours.names(), want.Objects...))
	if !allData(want) {
		v.keepObjects(names, p)
	}
	if want.Checkpoint == "" && !ours.hasRun() {
		if err := v.keepRunObjects(names, p, plan); err != nil {
			return nil, err
		}
	}
	if len(p.Objects)+len(p.Checkpoints) == 0 && !p.NoRun {
		return &v.Root, nil
	}
	if p.Choice != "" { // the store will see too few checkpoints to tell
		v.Keep = cmp.Or(v.Keep, whole.ImpliedKeep())
	}
	p.Head = v.Head.Hash
	p.ID = p.Hash(v.ID())
	v.Partial = p
	plan.Root, err = v.Put(plan)
	return &v.Root, err
}

// hasRun reports whether the store holds a run, or one checkpoint of the remote's.
func (v *view) hasRun() bool {
	if v.Partial != nil {
		return !v.Partial.NoRun
	}
	return v.LastWork().Commits > 0 && (!v.Head.IsZero() || !v.History.Empty())
}

// following returns the checkpoint that a store pulled by checkpoint keeps up with:
// the one that it asked for, until it has made one of its own, and then the latest.
func (v *view) following(theirs *state.Saved) string {
	e := v.History.Resumable()
	if v.isOffLine(theirs) { // an amendment since the pull is no step forward
		e = cmp.Or(v.shared(theirs), v.History.Lookup(v.Partial.Choice))
	}
	if v.Partial.Choice == state.Latest || e == nil || e != v.History.Lookup(v.Partial.Choice) {
		return state.Latest
	}
	return strconv.Itoa(e.ID)
}

// sameCheckpoint goes by the time too, since two copies of a store give out the same ids.
func sameCheckpoint(a, b *state.Checkpoint) bool {
	return a != nil && b != nil && a.ID == b.ID && a.Time == b.Time
}

// keepOurRun leaves the run of a store that was pulled by checkpoint
// as it is, unless it follows the latest and the remote has a newer one, or new preparation.
func (v *view) keepOurRun(remote blocks.ManifestReader, ours *view, p *state.Partial) error {
	choice := ours.following(&v.Saved)
	all, e := v.History, v.History.Lookup(choice)
	ourBase := ours.History.Resumable()
	if choice != state.Latest {
		ourBase = ours.History.Lookup(choice)
	}
	if !sameCheckpoint(e, ourBase) || choice == state.Latest && v.isPrepared() && v.Head != ours.Head {
		return v.keepCheckpoint(remote, choice, ours, p)
	}
	p.Choice = choice
	v.keepHistory(e.ID, p, func(other *state.Checkpoint) bool { return sameCheckpoint(other, ours.History.Get(other.ID)) })
	if err := v.keepAmendments(ours, all, e.ID); err != nil {
		return err
	}
	v.replaceHead(ours.Head, ours.head, p)
	return nil
}

// keepCheckpoint makes a checkpoint the run state and the newest. Of the older ones it keeps those already held.
// The latest comes with what was prepared on it.
func (v *view) keepCheckpoint(remote blocks.ManifestReader, choice string, ours *view, p *state.Partial) error {
	e := v.History.Lookup(choice)
	switch {
	case e == nil && choice == state.Latest:
		return nil // the run has none yet, and resumes from its head
	case e == nil:
		return conflictf("the remote no longer has checkpoint %s, which the store was pulled at; ask for another, or pull everything", choice)
	case choice != state.Latest:
		choice = strconv.Itoa(e.ID) // a name may pass to a later checkpoint
	}
	var head state.Head
	if err := remote.Manifest(e.Head, &head); err != nil {
		return err
	}
	p.Choice = choice
	v.keepHistory(e.ID, p, func(other *state.Checkpoint) bool {
		return other.ID == e.ID || other.ID < e.ID && sameCheckpoint(other, ours.History.Get(other.ID))
	})
	if choice != state.Latest || !v.isPrepared() {
		v.replaceHead(e.Head, head, p)
	}
	return nil
}

// isPrepared reports whether the head has changes that Resume would keep.
func (v *view) isPrepared() bool {
	base := v.History.Resumable()
	return base != nil && v.head.Prepared != nil && v.head.Prepared.Base == base.ID
}

// keepHistory leaves out the checkpoints that are not wanted, and has the rest lead to newest.
func (v *view) keepHistory(newest int, p *state.Partial, wanted func(*state.Checkpoint) bool) {
	left := func(e *state.Checkpoint) bool { return !wanted(e) }
	for e := range v.History.NewestFirst() {
		if left(e) {
			p.Checkpoints = append(p.Checkpoints, e.ID)
		}
	}
	v.History = state.History{List: v.History.Without(left)}.Follow(newest)
}

// replaceHead sets an id aside for the remote's head, if that is left out.
func (v *view) replaceHead(ref blocks.Ref, head state.Head, p *state.Partial) {
	if v.Head != ref {
		v.LastCheckpoint++
		p.Spare = v.LastCheckpoint
		p.Checkpoints = append(p.Checkpoints, p.Spare)
	}
	v.Head, v.head = ref, head
}

func (v *view) keepObjects(names map[string]bool, p *state.Partial) {
	var kept []state.Object
	for o := range v.Objects.All() {
		if names[o.Name] {
			kept = append(kept, *o)
		} else {
			p.Objects = append(p.Objects, o.Name)
		}
	}
	if len(p.Objects) > 0 {
		v.Objects = state.PagesOf(kept)
	}
}

func (v *view) keepRunObjects(names map[string]bool, p *state.Partial, plan *Plan) (err error) {
	v.head.Loaders = slices.DeleteFunc(v.head.Loaders, func(l state.Loader) bool { return !names[l.Name] })
	v.head.Reservoirs = slices.DeleteFunc(v.head.Reservoirs, func(r state.Reservoir) bool { return !names[r.Name] })
	v.head.Prepared = nil
	var head blocks.Ref
	if len(v.head.Loaders)+len(v.head.Reservoirs) > 0 {
		head, err = plan.PutManifest(v.head)
	}
	p.NoRun = head != v.Head || !v.History.Empty()
	v.Head, v.History = head, state.History{}
	return err
}
