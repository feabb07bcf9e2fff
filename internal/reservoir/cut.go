package reservoir

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// A groupCut is the state.Cut of a group.
type groupCut struct {
	file     *blocks.File
	unopened blocks.Refs // pinned
	open     []memberCut
}

type memberCut struct {
	*core
	cut    *segments.Cut
	header Header
}

// Take implements state.Live. The open reservoirs enter the head only when the cut is put.
func (g *Group) Take(draft *state.Draft) (state.Cut, error) {
	c := &groupCut{file: g.keeper.File}
	for _, r := range slices.SortedFunc(maps.Values(g.members), byRank) {
		if !r.open {
			draft.Reservoirs = append(draft.Reservoirs, state.Reservoir{Name: r.name, Manifest: r.ref})
			c.file.Pin(r.ref)
			c.unopened = append(c.unopened, r.ref)
			continue
		}
		r.resizing.Lock()
		cut, err := r.set.BeginCut()
		if err != nil {
			r.resizing.Unlock()
			c.detach()
			c.Release()
			return nil, r.about(err)
		}
		c.open = append(c.open, memberCut{core: r, cut: cut})
	}
	// The slow work is done, so adds stop only from here on.
	for i := range c.open {
		r := &c.open[i]
		r.header = r.freeze()
		r.cut.Take()
	}
	return c, nil
}

func (c *groupCut) Resume() {
	for _, r := range c.open {
		r.thaw()
	}
	c.detach()
}

func (c *groupCut) detach() {
	for _, r := range c.open {
		r.cut.Detach()
		r.resizing.Unlock()
	}
}

func (c *groupCut) Put(stage *blocks.Stage, head *state.Head) error {
	for _, r := range c.open {
		saved, err := r.cut.Put(stage)
		if err != nil {
			return err
		}
		ref, err := stage.PutManifest(Manifest{r.header, saved})
		if err != nil {
			return err
		}
		head.Reservoirs = append(head.Reservoirs, state.Reservoir{Name: r.name, Manifest: ref})
	}
	head.Sort()
	return nil
}

func (c *groupCut) Stored() {
	for _, r := range c.open {
		r.cut.Stored()
	}
}

func (c *groupCut) Release() {
	for _, r := range c.open {
		r.cut.Release()
	}
	c.file.Unpin(c.unopened...)
}

// PutResized writes a saved reservoir, or an empty one if ref is zero, with the capacity of like.
func (g *Group) PutResized(stage *blocks.Stage, name string, ref blocks.Ref, like Header) (_ blocks.Ref, err error) {
	loaded := g.emptyContents(like.emptied())
	if !ref.IsZero() {
		if loaded, err = g.loadContents(ref); err != nil {
			return ref, err
		}
	}
	r := g.newCore(name, ref)
	r.replace(loaded)
	r.open = true
	defer r.retire()
	if err := r.resize(context.Background(), like.Capacity); err != nil {
		return ref, err
	}
	alone := &Group{g.keeper, g.space, map[string]*core{name: r}}
	var draft state.Draft
	c, err := alone.Take(&draft)
	if err != nil {
		return ref, err
	}
	c.Resume()
	defer c.Release()
	err = c.Put(stage, &draft.Head)
	err = cmp.Or(err, stage.Flush()) // in either case, since the stage reads the cut's memory
	return draft.Reservoir(name), err
}
