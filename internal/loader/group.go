package loader

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A Group is the named positions of a run state. It is a state.Live.
// Unless a method says otherwise, its caller holds the keeper's lock.
type Group struct {
	keeper   *state.Keeper
	datasets *dataset.Library // of the same store
	cursors  map[string]*cursor
}

// NewGroup returns an empty group.
func NewGroup(keeper *state.Keeper, datasets *dataset.Library) *Group {
	return &Group{keeper, datasets, map[string]*cursor{}}
}

// Has reports whether there is a position of this name.
func (g *Group) Has(name string) bool { return g.cursors[name] != nil }

// HasUnopened reports whether there is a position of this name that no loader has.
func (g *Group) HasUnopened(name string) bool { return g.Has(name) && !g.cursors[name].open }

// Names returns the names in order.
func (g *Group) Names() []string { return slices.Sorted(maps.Keys(g.cursors)) }

func (g *Group) find(name string) (*cursor, error) {
	if !g.Has(name) {
		return nil, errs.NotFoundf("%s has no loader %q", g.keeper.Path, name)
	}
	return g.cursors[name], nil
}

// State returns a copy of a position.
func (g *Group) State(name string) (state.LoaderState, error) {
	c, err := g.find(name)
	if err != nil {
		return state.LoaderState{}, err
	}
	return c.snapshot(), nil
}

// Remove takes a position out and ends its loaders, unless save then fails.
func (g *Group) Remove(name string, save func() error) error {
	if _, err := g.find(name); err != nil {
		return err
	}
	c, err := state.Withdraw(g.cursors, name, save)
	if err == nil {
		c.end(state.ErrRemoved)
	}
	return err
}

// DropAllBut implements state.Live. A position with other settings than the head's goes too.
func (g *Group) DropAllBut(head state.Head) {
	for name, c := range g.cursors {
		if l := head.Loader(name); l == nil || matchStates(l.State, c.snapshot()) != nil {
			c.end(errs.Errorf(errs.ErrClosed, "the change that opened it failed"))
			delete(g.cursors, name)
		}
	}
}

// End implements state.Live.
func (g *Group) End(why error) {
	for _, c := range g.cursors {
		c.end(why)
	}
}

// Take implements state.Live.
func (g *Group) Take(draft *state.Draft) (state.Cut, error) {
	taken := &groupCut{group: g}
	for _, name := range g.Names() {
		c := g.cursors[name]
		c.mu.Lock()
		taken.stopped = append(taken.stopped, c)
		taken.recipes = append(taken.recipes, c.recipe)
		draft.Loaders = append(draft.Loaders, state.Loader{Name: name, State: c.state, Recipe: c.recipe})
		if c.restarted {
			draft.Restarted = append(draft.Restarted, name)
		}
	}
	taken.restarted = draft.Restarted
	return taken, nil
}

type groupCut struct {
	group     *Group
	stopped   []*cursor
	recipes   blocks.Refs // pinned from Resume on
	restarted []string
}

func (c *groupCut) Resume() {
	for _, stopped := range c.stopped {
		stopped.mu.Unlock()
	}
	c.group.keeper.File.Pin(c.recipes...)
}

func (*groupCut) Put(*blocks.Stage, *state.Head) error { return nil }

func (c *groupCut) Stored() {
	for _, name := range c.restarted {
		c.group.cursors[name].restarted = false
	}
}

func (c *groupCut) Release() { c.group.keeper.File.Unpin(c.recipes...) }

// Load implements state.Live.
func (g *Group) Load(head state.Head) (state.Restoration, error) {
	for _, l := range head.Loaders {
		c := g.cursors[l.Name]
		if c == nil || !c.open {
			continue
		}
		if err := matchStates(l.State, c.snapshot()); err != nil {
			return nil, errs.About(state.KindLoader, l.Name, err)
		}
	}
	return restoration{g, head}, nil
}

type restoration struct {
	group *Group
	head  state.Head
}

func (p restoration) Apply() {
	g := p.group
	maps.DeleteFunc(g.cursors, func(_ string, c *cursor) bool { return !c.open })
	for name, c := range g.cursors {
		saved := cmp.Or(p.head.Loader(name), &state.Loader{})
		c.set(saved.State.Position)
		c.restarted = false
	}
	for _, l := range p.head.Loaders {
		if !g.Has(l.Name) {
			g.cursors[l.Name] = &cursor{state: l.State, recipe: l.Recipe}
		}
	}
}

func (restoration) Discard() {}
