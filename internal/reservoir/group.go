package reservoir

import (
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// A Group is the reservoirs of a run state, by name. It is a state.Live.
// Unless a method says otherwise, its caller holds the keeper's lock.
type Group struct {
	keeper  *state.Keeper
	space   *segments.Space
	members map[string]*core
}

// NewGroup returns an empty group.
func NewGroup(keeper *state.Keeper) *Group {
	return &Group{keeper, segments.NewSpace(keeper.File), map[string]*core{}}
}

// Has reports whether there is a reservoir of this name.
func (g *Group) Has(name string) bool { return g.members[name] != nil }

// HasUnopened reports whether there is a reservoir of this name to which no handle was opened.
func (g *Group) HasUnopened(name string) bool { return g.Has(name) && !g.members[name].open }

// Names returns the names in order.
func (g *Group) Names() []string { return slices.Sorted(maps.Keys(g.members)) }

// Remove takes a reservoir out and ends its handles, unless save then fails.
func (g *Group) Remove(name string, save func() error) error {
	r, err := state.Withdraw(g.members, name, save)
	if err == nil {
		r.retire()
	}
	return err
}

// DropAllBut implements state.Live.
func (g *Group) DropAllBut(head state.Head) {
	for name, r := range g.members {
		if head.Reservoir(name).IsZero() {
			r.retire()
			delete(g.members, name)
		}
	}
}

// End implements state.Live.
func (g *Group) End(why error) {
	for _, r := range g.members {
		if r.open {
			r.end(why)
		}
	}
}

func (r *core) retire() {
	if r.open {
		r.end(state.ErrRemoved)
		r.set.Release()
	}
}

// Load implements state.Live. It reads only the reservoirs that are open.
func (g *Group) Load(head state.Head) (state.Restoration, error) {
	for _, r := range head.Reservoirs {
		if g.keeper.Saved.Objects.Get(r.Name) != nil {
			return nil, errs.Errorf(errs.ErrExists, "the name of reservoir %q is now another object's; remove that first", r.Name)
		}
	}
	loaded := &restoration{g, head.Reservoirs, map[*core]contents{}}
	for name, r := range g.members {
		if !r.open {
			continue
		}
		if err := loaded.load(r, head.Reservoir(name)); err != nil {
			loaded.Discard()
			return nil, r.about(err)
		}
	}
	return loaded, nil
}

type restoration struct {
	group    *Group
	saved    []state.Reservoir
	contents map[*core]contents // of the open ones
}

func (p *restoration) load(r *core, ref blocks.Ref) error {
	if ref.IsZero() {
		p.contents[r] = p.group.emptyContents(r.snapshot().emptied())
		return nil
	}
	c, err := p.group.loadMatching(ref, r.snapshot().Codec, Options{})
	if err == nil {
		p.contents[r] = c
	}
	return err
}

func (p *restoration) Apply() {
	g := p.group
	maps.DeleteFunc(g.members, func(_ string, r *core) bool { return !r.open })
	for r, c := range p.contents {
		r.replace(c)
	}
	clear(p.contents)
	for _, r := range p.saved {
		if !g.Has(r.Name) {
			g.members[r.Name] = g.newCore(r.Name, r.Manifest)
		}
	}
}

func (p *restoration) Discard() {
	for _, c := range p.contents {
		c.set.Release()
	}
}
