package store

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// markCollecting marks the loaders of a cut that are not training's, and returns the names of those that this program's preparation
// has read. A loader gets the mark if preparation reads it before any checkpoint has it, or if training makes a checkpoint past
// step 0 and has not read it. It loses the mark when training reads it.
func (s *Store) markCollecting(c *runCut) (collected []string) {
	if s.training || c.forModel {
		for i, l := range c.Loaders {
			at, marked := s.collecting[l.Name]
			// A program that makes a checkpoint and never resumed was training all along.
			trained := at != l.State.Position || !s.training && slices.Contains(s.collected, l.Name)
			passedOver := c.step > 0 && l.State.Position.Step == 0
			c.Loaders[i].Collecting = marked && !trained || passedOver
		}
		return nil
	}
	if len(c.Loaders) == 0 {
		return nil
	}
	p := s.newPreparer(cmp.Or(s.keeper.Saved.History.Resumable(), &state.Checkpoint{}))
	collected = s.collected
	for i, l := range c.Loaders {
		var from sampler.Position
		if last := p.last.Loader(l.Name); last != nil && !slices.Contains(c.Restarted, l.Name) {
			from = last.State.Position
		}
		_, marked := s.collecting[l.Name]
		moved := l.State.Position != from
		first := moved && from.Step == 0 && p.base.Loader(l.Name) == nil
		c.Loaders[i].Collecting = marked || first
		if moved {
			collected = union(collected, l.Name)
		}
	}
	return collected
}

// collectingIn returns the position of each loader of a head that has the mark.
func collectingIn(head state.Head) map[string]sampler.Position {
	positions := map[string]sampler.Position{}
	for _, l := range head.Loaders {
		if l.Collecting {
			positions[l.Name] = l.State.Position
		}
	}
	return positions
}
