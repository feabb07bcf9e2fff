package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// runState is the live positions and reservoirs, by name.
type runState struct {
	cursors    map[string]*cursor
	reservoirs map[string]*reservoir
	// damage is why the head could not be loaded. Datasets work meanwhile, and Resume or Rollback ends it.
	damage error
}

// headManifest is a saved run state. Its lists are sorted by name.
type headManifest struct {
	Loaders    []savedLoader    `msgpack:"loaders"`
	Reservoirs []savedReservoir `msgpack:"reservoirs"`
	Prepared   *preparation     `msgpack:"prepared,omitempty"`
}

// put returns the head's manifest, which is zero if there is no run state.
func (h headManifest) put(stage *blocks.Stage) (blocks.Ref, error) {
	if len(h.Loaders)+len(h.Reservoirs) == 0 && h.Prepared == nil {
		return blocks.Ref{}, nil
	}
	return stage.PutManifest(h)
}

type savedLoader struct {
	Name   string      `msgpack:"name"`
	State  LoaderState `msgpack:"state"`
	Recipe blocks.Ref  `msgpack:"recipe,omitempty"`
}

type savedReservoir struct {
	Name     string     `msgpack:"name"`
	Manifest blocks.Ref `msgpack:"manifest"`
}

// reservoir returns the manifest of a reservoir, which is zero if the head has none of that name.
func (h headManifest) reservoir(name string) blocks.Ref {
	i, found := slices.BinarySearchFunc(h.Reservoirs, name, func(r savedReservoir, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return blocks.Ref{}
	}
	return h.Reservoirs[i].Manifest
}

// loader returns a loader, or nil.
func (h headManifest) loader(name string) *savedLoader {
	i, found := slices.BinarySearchFunc(h.Loaders, name, func(l savedLoader, name string) int { return cmp.Compare(l.Name, name) })
	if !found {
		return nil
	}
	return &h.Loaders[i]
}

func newRunState() runState {
	return runState{cursors: map[string]*cursor{}, reservoirs: map[string]*reservoir{}}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// lockRun is lock for a use of the run state.
func (s *Store) lockRun() error {
	if err := s.lock(); err != nil {
		return err
	}
	if err := s.run.damage; err != nil {
		s.mu.Unlock()
		return err
	}
	return nil
}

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
	loaders  map[string]savedLoader
	refs     map[string]blocks.Ref
	contents map[*reservoir]contents
}

// load reads a head. The caller holds s.mu, and must discard the result, also after applying it.
func (s *Store) load(ref blocks.Ref) (*restoration, error) {
	var head headManifest
	if err := s.file.Manifest(ref, &head); err != nil {
		return &restoration{}, fmt.Errorf("run state: %w", err)
	}
	return s.loadHead(head)
}

func (s *Store) loadHead(head headManifest) (*restoration, error) {
	p := &restoration{s, map[string]savedLoader{}, map[string]blocks.Ref{}, map[*reservoir]contents{}}
	for _, l := range head.Loaders {
		p.loaders[l.Name] = l
		if c := s.run.cursors[l.Name]; c != nil && c.open {
			if err := l.State.match(c.snapshot()); err != nil {
				return p, errs.About(KindLoader, l.Name, err)
			}
		}
	}
	for _, r := range head.Reservoirs {
		p.refs[r.Name] = r.Manifest
		if s.saved.objects.get(r.Name) != nil {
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
	run.damage = nil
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
