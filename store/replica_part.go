package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/replica"
)

// A part records what a pull left on the remote, so that a push can leave it there too.
type part struct {
	ID     uint64 `msgpack:"id"`     // a hash of the other fields and of the state pulled
	Within uint64 `msgpack:"within"` // the ID of the remote's own part, or 0

	Objects     []string `msgpack:"objects"`     // left out
	Checkpoints []int    `msgpack:"checkpoints"` // left out
	// Choice is the checkpoint that was asked for, if one was.
	Choice string `msgpack:"choice"`
	// NoRun says that all checkpoints were left out, and the run state but for some objects.
	NoRun bool `msgpack:"no_run"`

	Head     ondisk.Hash `msgpack:"head"`      // as pulled
	LeftHead ondisk.Hash `msgpack:"left_head"` // the remote's
	// Spare is a checkpoint id, set aside for LeftHead in case a push replaces it.
	Spare int `msgpack:"spare"`
}

// id is 0 for a whole store.
func (p *part) id() uint64 {
	if p == nil {
		return 0
	}
	return p.ID
}

// A view is a saved state with its head decoded.
type view struct {
	savedState
	head headManifest
}

func loadView(state replica.State) (v view, err error) {
	if v.savedState, err = loadState(state, state.Root); err == nil {
		err = state.Manifest(v.Head, &v.head)
	}
	return v, err
}

func (v *view) names() (names []string) {
	for o := range v.objects.all() {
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

// checkpoint returns the entry that FindCheckpoint would, or nil.
func (v *view) checkpoint(choice string) *checkpointEntry {
	found, err := (&Store{saved: v.savedState}).FindCheckpoint(choice)
	if err != nil {
		return nil
	}
	return v.history.get(found.ID)
}

// lacks says what the view does not have of a selection, and what it has instead.
func (v *view) lacks(want replica.Selection) error {
	if want.Checkpoint != "" && v.checkpoint(want.Checkpoint) == nil {
		var kept []string
		for e := range v.history.newestFirst() {
			kept = append(kept, fmt.Sprintf("%d (step %d)", e.ID, e.Step))
		}
		return errorf(ErrNotFound, "it has no checkpoint %q; it has %s", want.Checkpoint, firstFew(kept))
	}
	names := v.names()
	held := setOf(names)
	for _, name := range want.Objects {
		if !held[name] {
			return errorf(ErrNotFound, "it has nothing named %q; it has %s", name, firstFew(names))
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

func firstFew(items []string) string {
	const few = 10
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}

func everything(want replica.Selection) bool {
	return len(want.Objects) == 0 && !want.Datasets && want.Checkpoint == ""
}

// checkHeld refuses a pull into a store that is ahead of the remote, if the store lacks what is wanted.
func checkHeld(local replica.State, want replica.Selection, samePart bool) error {
	ours, err := loadView(local)
	if err != nil {
		return err
	}
	partial := ours.Part != nil && !samePart
	allData := want.Datasets || len(want.Objects) == 0
	if ours.lacks(want) != nil || partial && (everything(want) || allData && len(ours.Part.Objects) > 0) {
		return conflictf("the store has work that the remote lacks, so nothing can be added to it; push first, or pull to another path")
	}
	return nil
}

// choose narrows the plan to the wanted part of the remote, and what the local store already follows.
func choose(local, remote replica.State, want replica.Selection, plan *replica.Plan) (*rootManifest, error) {
	ours, err := loadView(local)
	if err != nil {
		return nil, err
	}
	v, err := loadView(remote)
	if err != nil {
		return nil, err
	}
	allData := want.Datasets || len(want.Objects) == 0
	followsRun := ours.Part == nil && ours.lastWork().Commits > 0 && (!ours.Head.IsZero() || !ours.history.empty())
	if ours.Part != nil {
		want.Checkpoint = cmp.Or(want.Checkpoint, ours.Part.Choice)
		followsRun = !ours.Part.NoRun
	}
	p := &part{Within: v.Part.id(), Choice: want.Checkpoint, LeftHead: v.Head.Hash}
	if e := v.checkpoint(want.Checkpoint); e != nil {
		if err := v.keepCheckpoint(remote, *e, ours.history, p); err != nil {
			return nil, err
		}
	}
	if err := v.lacks(want); err != nil {
		return nil, err
	}
	names := setOf(append(ours.names(), want.Objects...))
	if !allData {
		v.keepObjects(names, p)
	}
	if want.Checkpoint == "" && !followsRun {
		if err := v.keepRunObjects(names, p, plan); err != nil {
			return nil, err
		}
	}
	if p.Head = v.Head.Hash; len(p.Objects)+len(p.Checkpoints) == 0 && !p.NoRun {
		return &v.rootManifest, nil
	}
	p.ID, v.Part = xxh3.HashString(fmt.Sprintf("%#v %v", *p, v.id())), p
	plan.Root, err = v.put(plan)
	return &v.rootManifest, err
}

func (v *view) keepObjects(names map[string]bool, p *part) {
	var kept []object
	for o := range v.objects.all() {
		if names[o.Name] {
			kept = append(kept, *o)
		} else {
			p.Objects = append(p.Objects, o.Name)
		}
	}
	if len(p.Objects) > 0 {
		v.objects = pagesOf(kept)
	}
}

// keepCheckpoint makes e the run state and the newest checkpoint. Of the older ones it keeps those already held.
func (v *view) keepCheckpoint(remote replica.Reader, e checkpointEntry, held history, p *part) error {
	times := map[int]int64{e.ID: e.Time}
	for other := range held.newestFirst() {
		if other.ID < e.ID {
			times[other.ID] = other.Time
		}
	}
	left := func(other *checkpointEntry) bool { return times[other.ID] != other.Time }
	for other := range v.history.newestFirst() {
		if left(other) {
			p.Checkpoints = append(p.Checkpoints, other.ID)
		}
	}
	if v.Head != e.Head {
		v.LastCheckpoint++
		p.Spare, p.Checkpoints = v.LastCheckpoint, append(p.Checkpoints, v.LastCheckpoint)
	}
	v.history, v.Head, v.head = history{v.history.without(left)}.follow(e.ID), e.Head, headManifest{}
	return remote.Manifest(e.Head, &v.head)
}

func (v *view) keepRunObjects(names map[string]bool, p *part, plan *replica.Plan) (err error) {
	v.head.Loaders = slices.DeleteFunc(v.head.Loaders, func(l savedLoader) bool { return !names[l.Name] })
	v.head.Reservoirs = slices.DeleteFunc(v.head.Reservoirs, func(r savedReservoir) bool { return !names[r.Name] })
	var head blocks.Ref
	if len(v.head.Loaders)+len(v.head.Reservoirs) > 0 {
		head, err = plan.PutManifest(v.head)
	}
	p.NoRun = head != v.Head || !v.history.empty()
	v.Head, v.history = head, history{}
	return err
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

func (state *savedState) mergeHistory(theirs *savedState, p *part) {
	byID, left := map[int]checkpointEntry{}, setOf(p.Checkpoints)
	for e := range theirs.history.newestFirst() {
		if left[e.ID] {
			byID[e.ID] = *e
		}
	}
	for e := range state.history.newestFirst() {
		byID[e.ID] = *e
	}
	hasTheirHead := func(e *checkpointEntry) bool { return e.Head == theirs.Head || e.ID == p.Spare }
	switch {
	case p.Spare == 0:
	case state.Head.Hash == p.Head && state.LastCheckpoint == p.Spare:
		state.Head = theirs.Head
	case theirs.Head.Hash == p.LeftHead && !theirs.Head.IsZero() && theirs.history.find(hasTheirHead) == nil:
		last := cmp.Or(theirs.history.resumable(), &checkpointEntry{})
		byID[p.Spare] = checkpointEntry{ID: p.Spare, Step: last.Step, From: last.ID, Parent: last.ID, Time: time.Now().UnixNano(), Origin: OriginAutomatic, Head: theirs.Head}
	}
	state.history.paged = pagesOf(slices.SortedFunc(maps.Values(byID), func(a, b checkpointEntry) int { return cmp.Compare(a.ID, b.ID) }))
	if last := state.history.resumable(); last != nil {
		state.history = state.history.follow(last.ID)
	}
}
