package store

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/loader"
	"github.com/samplestore/samplestore/internal/reservoir"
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
func (s *Store) markPreparation(stage *blocks.Stage, c *state.Draft) preparer {
	base := s.keeper.Saved.History.Resumable()
	if s.training || base == nil {
		return preparer{}
	}
	p := s.newPreparer(base)
	p.markLoaders(c.Head, c.Restarted)
	for _, r := range p.last.Reservoirs {
		if c.Reservoir(r.Name).IsZero() {
			p.Reservoirs[r.Name], p.worked = state.MarkKept, true
			p.filled = slices.DeleteFunc(slices.Clone(p.filled), func(name string) bool { return name == r.Name })
		}
	}
	for _, r := range c.Reservoirs {
		if r.Manifest != p.last.Reservoir(r.Name) {
			p.markReservoir(r.Name, reservoir.ManifestAt(stage, r.Manifest))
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
		c.Prepared = p.Preparation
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
		} else if base := p.base.Loader(l.Name); base != nil && !loader.SameStream(from.State, l.State) && p.last.Loader(l.Name) != nil {
			from = base // it was opened as the checkpoint has it, in place of training's restart
		}
		switch {
		case l.State.Position == from.State.Position:
		case l.Collecting:
			p.Loaders[l.Name], p.worked = state.MarkKept, true
		case p.base.Loader(l.Name) != nil:
			p.moved = union(p.moved, l.Name)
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
func (p *preparer) markReservoir(name string, now reservoir.Manifest) {
	baseRef, lastRef := p.base.Reservoir(name), p.last.Reservoir(name)
	base, last := reservoir.ManifestAt(p.file, baseRef), reservoir.ManifestAt(p.file, lastRef)
	filled := now.Header.Seen != last.Header.Seen
	// An empty reservoir in place of one that training removed is only a handle, opened for Resume to fill.
	reopened := lastRef.IsZero() && !baseRef.IsZero() && !filled
	if reopened || now.SameSamples(last) {
		return
	}
	mark := p.Reservoirs[name]
	untrained := mark == state.MarkKept || mark == "" && (last.SameSamples(base) || baseRef.IsZero() && last.Header.Seen == 0)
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
