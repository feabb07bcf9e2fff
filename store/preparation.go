package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
)

// A preparation says how a head differs from the newest checkpoint through programs that were not
// training: that had not called Resume, Checkpoint or Rollback. Any other difference is training.
type preparation struct {
	Base       int               `msgpack:"base"` // it means nothing once another checkpoint is the newest
	Reservoirs map[string]string `msgpack:"reservoirs,omitempty"`
	Loaders    map[string]string `msgpack:"loaders,omitempty"`
	// Moved has the checkpoint's loaders that were read by a program which also filled its reservoirs.
	Moved []string `msgpack:"moved,omitempty"`
}

// The marks of a preparation say what Resume does with a reservoir or loader. With none it takes the checkpoint's.
const (
	markKept      = "kept"      // it stays as it is, or removed
	markRestarted = "restarted" // a loader keeps its settings at step 0, or stays removed
	markResized   = "resized"   // the checkpoint's reservoir gets this one's capacity
	markAhead     = "ahead"     // a reservoir has samples of both preparation and training
)

// preparedOn returns a copy of the head's preparation, which is empty if that was of another checkpoint.
func (h headManifest) preparedOn(base *checkpointEntry) *preparation {
	p := &preparation{Base: base.ID, Reservoirs: map[string]string{}, Loaders: map[string]string{}}
	if h.Prepared != nil && h.Prepared.Base == base.ID {
		maps.Copy(p.Reservoirs, h.Prepared.Reservoirs)
		maps.Copy(p.Loaders, h.Prepared.Loaders)
		p.Moved = slices.Clone(h.Prepared.Moved)
	}
	return p
}

// touched is what a program that is not training has changed of the newest checkpoint's reservoirs and loaders.
type touched struct{ filled, moved []string }

// A preparer marks the changes since the last save of a program that is not training.
type preparer struct {
	*preparation
	touched
	file       *blocks.File
	base, last headManifest // of the newest checkpoint, and as last saved
	// worked says that there is a change which Resume would keep, other than an empty reservoir.
	worked bool
}

func (s *Store) newPreparer(base *checkpointEntry) preparer {
	p := preparer{file: s.file, touched: s.touched}
	// A head that is damaged counts as empty, so that saving goes on. Resume reports it.
	_ = s.file.Manifest(base.Head, &p.base)
	_ = s.file.Manifest(s.saved.Head, &p.last)
	p.preparation = p.last.preparedOn(base)
	return p
}

// markPreparation gives a cut's complete head its preparation, unless the program is training or no checkpoint could undo its work.
func (s *Store) markPreparation(c *runCut) preparer {
	base := s.saved.history.resumable()
	if s.training || base == nil {
		return preparer{}
	}
	p := s.newPreparer(base)
	p.markLoaders(c.head, c.restarted)
	for _, r := range p.last.Reservoirs {
		if c.head.reservoir(r.Name).IsZero() {
			p.Reservoirs[r.Name], p.worked = markKept, true
			p.filled = slices.DeleteFunc(slices.Clone(p.filled), func(name string) bool { return name == r.Name })
		}
	}
	for _, r := range c.reservoirs {
		if c.head.reservoir(r.name) != p.last.reservoir(r.name) {
			p.markReservoir(r.name, reservoirManifest{r.header, r.saved})
		}
	}
	// To read the run's batches and add to its reservoirs is to train, though the program did not resume.
	if base.hasModel() && len(p.filled) > 0 && len(p.moved) > 0 {
		for _, name := range p.filled {
			p.Reservoirs[name] = markAhead
		}
		p.Moved = union(p.Moved, p.moved...)
	}
	if len(p.Reservoirs)+len(p.Loaders) > 0 {
		c.head.Prepared = p.preparation
	}
	return p
}

func union(names []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, more))))
}

func (p *preparer) markLoaders(now headManifest, restarted []string) {
	for _, l := range p.last.Loaders {
		if now.loader(l.Name) == nil {
			restarted = union(restarted, l.Name)
		}
	}
	for _, name := range restarted {
		p.Loaders[name], p.worked = markRestarted, true
	}
	for _, l := range now.Loaders {
		from := cmp.Or(p.last.loader(l.Name), &savedLoader{})
		if slices.Contains(restarted, l.Name) {
			from = &savedLoader{}
		}
		switch {
		case l.State.Position == from.State.Position:
		case p.base.loader(l.Name) != nil:
			p.moved = union(p.moved, l.Name)
		case p.Loaders[l.Name] != "" || from.State.Position.Step == 0:
			// The model has never read this loader, so its position is the preparing program's own.
			p.Loaders[l.Name], p.worked = markKept, true
		}
	}
}

// markReservoir follows this table.
//
//	Since the checkpoint | and now: resized | filled
//	---------------------+------------------+-------
//	nothing, or kept     | kept             | kept
//	trained, or resized  | resized          | ahead
//	ahead                | ahead            | ahead
func (p *preparer) markReservoir(name string, now reservoirManifest) {
	baseRef, lastRef := p.base.reservoir(name), p.last.reservoir(name)
	base, last := reservoirAt(p.file, baseRef), reservoirAt(p.file, lastRef)
	filled := now.Header.Seen != last.Header.Seen
	// An empty reservoir in place of one that training removed is only a handle, opened for Resume to fill.
	reopened := lastRef.IsZero() && !baseRef.IsZero() && !filled
	if reopened || now.sameSamples(last) {
		return
	}
	mark := p.Reservoirs[name]
	untrained := mark == markKept || mark == "" && (last.sameSamples(base) || baseRef.IsZero() && last.Header.Seen == 0)
	switch {
	case untrained:
		p.Reservoirs[name] = markKept
	case filled:
		p.Reservoirs[name] = markAhead
	case mark != markAhead:
		p.Reservoirs[name] = markResized
	}
	if filled && !baseRef.IsZero() {
		p.filled = union(p.filled, name)
	}
}

// reservoirAt returns a reservoir's manifest, which is zero if there is none or it is damaged.
func reservoirAt(file *blocks.File, ref blocks.Ref) (m reservoirManifest) {
	if file.Manifest(ref, &m) != nil {
		return reservoirManifest{}
	}
	return m
}

// sameSamples reports whether two reservoirs differ in no more than their counts of draws.
func (m reservoirManifest) sameSamples(other reservoirManifest) bool {
	m.Header.Draws = other.Header.Draws
	a, errA := blocks.EncodeManifest(m)
	b, errB := blocks.EncodeManifest(other)
	return errA == nil && errB == nil && slices.Equal(a, b)
}
