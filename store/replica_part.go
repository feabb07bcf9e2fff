package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/replica"
)

// A part records what a pull left on the remote, so that a push can leave it there too.
type part struct {
	ID     uint64 `msgpack:"id"`     // a hash of the other fields and of the state pulled
	Within uint64 `msgpack:"within"` // the ID of the remote's own part, or 0

	Objects     []string `msgpack:"objects"`     // left out
	Checkpoints []int    `msgpack:"checkpoints"` // left out
	// Choice is the checkpoint that was asked for, if one was: "latest", an id, or from 0.1.0 a name.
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

// hash returns the id of a part of the state pulled. Equal pulls must get equal ids
// from every release, so the text that is hashed never changes.
func (p *part) hash(pulled branch) uint64 {
	spell := func(h ondisk.Hash) string {
		return "ondisk.Hash" + strings.TrimPrefix(fmt.Sprintf("%#v", h[:]), "[]byte")
	}
	const text = "store.part{ID:0x0, Within:%#x, Objects:%#v, Checkpoints:%#v, Choice:%q, NoRun:%t, Head:%s, LeftHead:%s, Spare:%d} {{} %d %d}"
	return xxh3.HashString(fmt.Sprintf(text,
		p.Within, p.Objects, p.Checkpoints, p.Choice, p.NoRun, spell(p.Head), spell(p.LeftHead), p.Spare, pulled.ID, pulled.Commits))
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
// That is not ErrNotFound, which a job takes for its first start.
func (v *view) lacks(want replica.Selection) error {
	switch e := v.checkpoint(want.Checkpoint); {
	case want.Checkpoint == "", want.Checkpoint == latest:
	case e == nil:
		var kept []string
		for e := range v.history.newestFirst() {
			kept = append(kept, fmt.Sprintf("%d (step %d)", e.ID, e.Step))
		}
		return errs.Invalidf("it has no checkpoint %q; it has %s", want.Checkpoint, errs.FirstFew(kept))
	case !e.resumes():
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
func choose(local, remote replica.State, want replica.Selection, force bool, plan *replica.Plan) (*rootManifest, error) {
	ours, err := loadView(local)
	if err != nil {
		return nil, err
	}
	v, err := loadView(remote)
	if err != nil {
		return nil, err
	}
	if err := v.lacks(replica.Selection{Checkpoint: want.Checkpoint}); err != nil {
		return nil, err
	}
	p := &part{Within: v.Part.id(), LeftHead: v.Head.Hash}
	switch {
	case want.Checkpoint != "":
		err = v.keepCheckpoint(remote, want.Checkpoint, &ours, p)
	case ours.Part == nil || ours.Part.Choice == "":
	case force:
		err = v.keepCheckpoint(remote, ours.following(), &ours, p)
	default:
		err = v.keepOurRun(remote, &ours, p)
	}
	if err != nil {
		return nil, err
	}
	if err := v.lacks(replica.Selection{Objects: want.Objects}); err != nil {
		return nil, err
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
		return &v.rootManifest, nil
	}
	p.Head = v.Head.Hash
	p.ID = p.hash(v.id())
	v.Part = p
	plan.Root, err = v.put(plan)
	return &v.rootManifest, err
}

// hasRun reports whether the store holds a run, or one checkpoint of the remote's.
func (v *view) hasRun() bool {
	if v.Part != nil {
		return !v.Part.NoRun
	}
	return v.lastWork().Commits > 0 && (!v.Head.IsZero() || !v.history.empty())
}

// following returns the checkpoint that a store pulled by checkpoint keeps up with:
// the one that it asked for, until it has made one of its own, and then the latest.
func (v *view) following() string {
	e := v.history.resumable()
	if v.Part.Choice == latest || e == nil || e != v.checkpoint(v.Part.Choice) {
		return latest
	}
	return strconv.Itoa(e.ID)
}

// sameCheckpoint goes by the time too, since two copies of a store give out the same ids.
func sameCheckpoint(a, b *checkpointEntry) bool {
	return a != nil && b != nil && a.ID == b.ID && a.Time == b.Time
}

// keepOurRun leaves the run of a store that was pulled by checkpoint
// as it is, unless it follows the latest and the remote has a newer one, or new preparation.
func (v *view) keepOurRun(remote blocks.ManifestReader, ours *view, p *part) error {
	choice := ours.following()
	e := v.checkpoint(choice)
	if !sameCheckpoint(e, ours.history.resumable()) || choice == latest && v.isPrepared() && v.Head != ours.Head {
		return v.keepCheckpoint(remote, choice, ours, p)
	}
	p.Choice = choice
	v.keepHistory(e.ID, p, func(other *checkpointEntry) bool { return sameCheckpoint(other, ours.history.get(other.ID)) })
	v.replaceHead(ours.Head, ours.head, p)
	return nil
}

// keepCheckpoint makes a checkpoint the run state and the newest. Of the older ones it keeps those already held.
// The latest comes with what was prepared on it.
func (v *view) keepCheckpoint(remote blocks.ManifestReader, choice string, ours *view, p *part) error {
	e := v.checkpoint(choice)
	switch {
	case e == nil && choice == latest:
		return nil // the run has none yet, and resumes from its head
	case e == nil:
		return conflictf("the remote no longer has checkpoint %s, which the store was pulled at; ask for another, or pull everything", choice)
	case choice != latest:
		choice = strconv.Itoa(e.ID) // a name may pass to a later checkpoint
	}
	var head headManifest
	if err := remote.Manifest(e.Head, &head); err != nil {
		return err
	}
	p.Choice = choice
	v.keepHistory(e.ID, p, func(other *checkpointEntry) bool {
		return other.ID == e.ID || other.ID < e.ID && sameCheckpoint(other, ours.history.get(other.ID))
	})
	if choice != latest || !v.isPrepared() {
		v.replaceHead(e.Head, head, p)
	}
	return nil
}

// isPrepared reports whether the head has changes that Resume would keep.
func (v *view) isPrepared() bool {
	base := v.history.resumable()
	return base != nil && v.head.Prepared != nil && v.head.Prepared.Base == base.ID
}

// keepHistory leaves out the checkpoints that are not wanted, and has the rest lead to newest.
func (v *view) keepHistory(newest int, p *part, wanted func(*checkpointEntry) bool) {
	left := func(e *checkpointEntry) bool { return !wanted(e) }
	for e := range v.history.newestFirst() {
		if left(e) {
			p.Checkpoints = append(p.Checkpoints, e.ID)
		}
	}
	v.history = history{v.history.without(left)}.follow(newest)
}

// replaceHead sets an id aside for the remote's head, if that is left out.
func (v *view) replaceHead(ref blocks.Ref, head headManifest, p *part) {
	if v.Head != ref {
		v.LastCheckpoint++
		p.Spare = v.LastCheckpoint
		p.Checkpoints = append(p.Checkpoints, p.Spare)
	}
	v.Head, v.head = ref, head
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

func (v *view) keepRunObjects(names map[string]bool, p *part, plan *replica.Plan) (err error) {
	v.head.Loaders = slices.DeleteFunc(v.head.Loaders, func(l savedLoader) bool { return !names[l.Name] })
	v.head.Reservoirs = slices.DeleteFunc(v.head.Reservoirs, func(r savedReservoir) bool { return !names[r.Name] })
	v.head.Prepared = nil
	var head blocks.Ref
	if len(v.head.Loaders)+len(v.head.Reservoirs) > 0 {
		head, err = plan.PutManifest(v.head)
	}
	p.NoRun = head != v.Head || !v.history.empty()
	v.Head, v.history = head, history{}
	return err
}
