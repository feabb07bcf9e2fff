package store

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// touched is what a program that is not training has changed of the newest checkpoint's reservoirs and loaders.
type touched struct{ filled, moved []string }

// A preparer marks the changes since the last save of a program that is not training.
type preparer struct {
	*state.Preparation
	touched
	file       *blocks.File
	base, last state.Head // of the newest checkpoint, and as last saved
	// worked says that there is a change which Resume would keep, other than an empty reservoir.
	worked bool
}

func (s *Store) newPreparer(base *state.Checkpoint) preparer {
	p := preparer{file: s.file, touched: s.touched}
	// A head that is damaged counts as empty, so that saving goes on. Resume reports it.
	_ = s.file.Manifest(base.Head, &p.base)
	_ = s.file.Manifest(s.keeper.Saved.Head, &p.last)
	p.Preparation = p.last.PreparedOn(base)
	return p
}

// markPreparation gives a cut's complete head its preparation, unless the program is training or no checkpoint could undo its work.
func (s *Store) markPreparation(c *runCut) preparer {
	base := s.keeper.Saved.History.Resumable()
	if s.training || base == nil {
		return preparer{}
	}
	p := s.newPreparer(base)
	p.markLoaders(c.head, c.restarted)
	for _, r := range p.last.Reservoirs {
		if c.head.Reservoir(r.Name).IsZero() {
			p.Reservoirs[r.Name], p.worked = state.MarkKept, true
			p.filled = slices.DeleteFunc(slices.Clone(p.filled), func(name string) bool { return name == r.Name })
		}
	}
	for _, r := range c.reservoirs {
		if c.head.Reservoir(r.name) != p.last.Reservoir(r.name) {
			p.markReservoir(r.name, reservoirManifest{r.header, r.saved})
		}
	}
	// To read the run's batches and add to its reservoirs is to train, though the program did not resume.
	if base.HasModel() && len(p.filled) > 0 && len(p.moved) > 0 {
		for _, name := range p.filled {
			p.Reservoirs[name] = state.MarkAhead
		}
		p.Moved = union(p.Moved, p.moved...)
	}
	if len(p.Reservoirs)+len(p.Loaders) > 0 {
		c.head.Prepared = p.Preparation
	}
	return p
}

func union(names []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, more))))
}

func (p *preparer) markLoaders(now state.Head, restarted []string) {
	for _, l := range p.last.Loaders {
		if now.Loader(l.Name) == nil {
			restarted = union(restarted, l.Name)
		}
	}
	for _, name := range restarted {
		p.Loaders[name], p.worked = state.MarkRestarted, true
	}
	for _, l := range now.Loaders {
		from := cmp.Or(p.last.Loader(l.Name), &state.Loader{})
		if slices.Contains(restarted, l.Name) {
			from = &state.Loader{}
		}
		switch {
		case l.State.Position == from.State.Position:
		case p.base.Loader(l.Name) != nil:
			p.moved = union(p.moved, l.Name)
		case p.Loaders[l.Name] != "" || from.State.Position.Step == 0:
			// The model has never read this loader, so its position is the preparing program's own.
			p.Loaders[l.Name], p.worked = state.MarkKept, true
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
	baseRef, lastRef := p.base.Reservoir(name), p.last.Reservoir(name)
	base, last := reservoirAt(p.file, baseRef), reservoirAt(p.file, lastRef)
	filled := now.Header.Seen != last.Header.Seen
	// An empty reservoir in place of one that training removed is only a handle, opened for Resume to fill.
	reopened := lastRef.IsZero() && !baseRef.IsZero() && !filled
	if reopened || now.sameSamples(last) {
		return
	}
	mark := p.Reservoirs[name]
	untrained := mark == state.MarkKept || mark == "" && (last.sameSamples(base) || baseRef.IsZero() && last.Header.Seen == 0)
	switch {
	case untrained:
		p.Reservoirs[name] = state.MarkKept
	case filled:
		p.Reservoirs[name] = state.MarkAhead
	case mark != state.MarkAhead:
		p.Reservoirs[name] = state.MarkResized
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
