package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// runState is the live positions and reservoirs, by name.
type runState struct {
	cursors    map[string]*cursor
	reservoirs map[string]*reservoir
}

func newRunState() runState {
	return runState{cursors: map[string]*cursor{}, reservoirs: map[string]*reservoir{}}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// end stops every loader and reservoir where it is, or with nil lets them go on.
func (run *runState) end(why error) {
	for _, c := range run.cursors {
		c.end(why)
	}
	for _, r := range run.reservoirs {
		if r.open {
			r.end(why)
		}
	}
}

var errRemoved = errs.Errorf(errs.ErrClosed, "it was removed")

func (c *cursor) retire() { c.end(errRemoved) }

func (r *reservoir) retire() {
	if r.open {
		r.end(errRemoved)
		r.set.Release()
	}
}

// removePart takes a reservoir or position out of the run state, unless save then fails.
func removePart[T interface{ retire() }](parts map[string]T, name string, save func() error) error {
	part := parts[name]
	delete(parts, name)
	if err := save(); err != nil {
		parts[name] = part
		return err
	}
	part.retire()
	return nil
}

// A restoration is a saved run state, loaded and found to suit the open handles, but not yet in force.
type restoration struct {
	store    *Store
	loaders  map[string]state.Loader
	refs     map[string]blocks.Ref
	contents map[*reservoir]contents
}

// load reads a head. The caller holds the keeper's lock, and must discard the result, also after applying it.
func (s *Store) load(ref blocks.Ref) (*restoration, error) {
	var head state.Head
	if err := s.file.Manifest(ref, &head); err != nil {
		return &restoration{}, fmt.Errorf("run state: %w", err)
	}
	return s.loadHead(head)
}

func (s *Store) loadHead(head state.Head) (*restoration, error) {
	p := &restoration{s, map[string]state.Loader{}, map[string]blocks.Ref{}, map[*reservoir]contents{}}
	for _, l := range head.Loaders {
		p.loaders[l.Name] = l
		if c := s.run.cursors[l.Name]; c != nil && c.open {
			if err := matchStates(l.State, c.snapshot()); err != nil {
				return p, errs.About(KindLoader, l.Name, err)
			}
		}
	}
	for _, r := range head.Reservoirs {
		p.refs[r.Name] = r.Manifest
		if s.keeper.Saved.Objects.Get(r.Name) != nil {
			return p, errs.Errorf(errs.ErrExists, "the name of reservoir %q is now another object's; remove that first", r.Name)
		}
	}
	for name, r := range s.run.reservoirs {
		switch ref := p.refs[name]; {
		case !r.open:
		case ref.IsZero():
			p.contents[r] = s.emptyContents(r.snapshot().emptied())
		default:
			c, err := s.loadContents(ref)
			if err == nil {
				p.contents[r] = c
				err = ReservoirOptions{}.match(r.snapshot().Codec, c.header)
			}
			if err != nil {
				return p, r.about(err)
			}
		}
	}
	return p, nil
}

func (p *restoration) discard() {
	for _, c := range p.contents {
		c.set.Release()
	}
}

// apply sets the run state. Open handles follow it, and what it lacks goes back to empty or step 0.
func (p *restoration) apply() {
	run := &p.store.run
	p.store.keeper.RunDamage = nil
	maps.DeleteFunc(run.cursors, func(_ string, c *cursor) bool { return !c.open })
	for name, c := range run.cursors {
		c.set(p.loaders[name].State.Position)
		c.restarted = false
	}
	for name, l := range p.loaders {
		if run.cursors[name] == nil {
			run.cursors[name] = &cursor{state: l.State, recipe: l.Recipe}
		}
	}
	maps.DeleteFunc(run.reservoirs, func(_ string, r *reservoir) bool { return !r.open })
	for r, c := range p.contents {
		r.replace(c)
	}
	clear(p.contents)
	for name, ref := range p.refs {
		if run.reservoirs[name] == nil {
			run.reservoirs[name] = p.store.newReservoir(name, ref)
		}
	}
}

// restore sets the run state to a saved head, in memory only.
func (s *Store) restore(head blocks.Ref) error {
	p, err := s.load(head)
	defer p.discard()
	if err == nil {
		p.apply()
	}
	return err
}

func (run *runState) Has(name string) bool { return run.reservoirs[name] != nil }
