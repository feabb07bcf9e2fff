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
	for _, o := range v.objects {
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
	return v.history.find(func(e *checkpointEntry) bool { return err == nil && e.ID == found.ID })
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
	for _, name := range want.Objects {
		if !slices.Contains(names, name) {
			return errorf(ErrNotFound, "it has nothing named %q; it has %s", name, firstFew(names))
		}
	}
	return nil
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
	followsRun := ours.Part == nil && ours.lastWork().Commits > 0 && (!ours.Head.IsZero() || len(ours.history) > 0)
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
	names := append(ours.names(), want.Objects...)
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

func (v *view) keepObjects(names []string, p *part) {
	v.objects = slices.DeleteFunc(v.objects, func(o object) bool {
		left := !slices.Contains(names, o.Name)
		if left {
			p.Objects, v.Catalog = append(p.Objects, o.Name), blocks.Ref{}
		}
		return left
	})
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
	v.history, v.Head, v.head = v.history.without(left), e.Head, headManifest{}
	return remote.Manifest(e.Head, &v.head)
}

func (v *view) keepRunObjects(names []string, p *part, plan *replica.Plan) (err error) {
	v.head.Loaders = slices.DeleteFunc(v.head.Loaders, func(l savedLoader) bool { return !slices.Contains(names, l.Name) })
	v.head.Reservoirs = slices.DeleteFunc(v.head.Reservoirs, func(r savedReservoir) bool { return !slices.Contains(names, r.Name) })
	var head blocks.Ref
	if len(v.head.Loaders)+len(v.head.Reservoirs) > 0 {
		head, err = plan.PutManifest(v.head)
	}
	p.NoRun = head != v.Head || len(v.history) > 0
	v.Head, v.history = head, nil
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
	p, names := next.Part, next.names()
	for _, o := range theirs.objects {
		if !slices.Contains(p.Objects, o.Name) {
			continue
		}
		if slices.Contains(names, o.Name) {
			return plan, conflictf("%q would replace the remote's %s of that name, which the pull left out; push to another URL", o.Name, o.Kind)
		}
		i, _ := next.search(o.Name)
		next.objects, next.Catalog = slices.Insert(next.objects, i, o), blocks.Ref{}
	}
	switch {
	case p.NoRun && (next.Head.Hash != p.Head || len(next.history) > 0):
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
		if _, taken := v.search(r.Name); taken {
			return conflictf("%q is the name of the remote's reservoir, which the pull left out; push to another URL", r.Name)
		}
	}
	for _, was := range theirs.objects {
		reader := v.history.find(func(e *checkpointEntry) bool {
			return (v.Part.NoRun || slices.Contains(v.Part.Checkpoints, e.ID)) && slices.Contains(e.Datasets, was.Name)
		})
		i, found := v.search(was.Name)
		if reader == nil || was.Kind != KindDataset || found && v.objects[i].Manifest == was.Manifest {
			continue
		}
		var before, now datasetManifest
		err := remote.Manifest(was.Manifest, &before)
		if err == nil && found && v.objects[i].Kind == KindDataset {
			err = local.Manifest(v.objects[i].Manifest, &now)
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
	byID := map[int]checkpointEntry{}
	for e := range theirs.history.newestFirst() {
		if slices.Contains(p.Checkpoints, e.ID) {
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
		byID[p.Spare] = checkpointEntry{ID: p.Spare, Step: last.Step, From: last.ID, Time: time.Now().UnixNano(), Origin: OriginAutomatic, Head: theirs.Head}
	}
	state.history = nil
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		state.history = state.history.with(byID[id])
	}
}
