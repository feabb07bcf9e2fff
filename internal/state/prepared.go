package state

import (
	"maps"
	"slices"

	"github.com/samplestore/samplestore/sampler"
)

// A Preparation says how a head differs from the newest checkpoint through programs that were not
// training: that had not called Resume, Checkpoint or Rollback. Any other difference is training.
type Preparation struct {
	Base       int               `msgpack:"base"` // it means nothing once another checkpoint is the newest
	Reservoirs map[string]string `msgpack:"reservoirs,omitempty"`
	Loaders    map[string]string `msgpack:"loaders,omitempty"`
	// Moved has the checkpoint's loaders that were read by a program which also filled its reservoirs.
	Moved []string `msgpack:"moved,omitempty"`
}

// The marks of a preparation say what Resume does with a reservoir or loader. With none it takes the checkpoint's.
const (
	MarkKept      = "kept"      // it stays as it is, or removed
	MarkRestarted = "restarted" // a loader keeps its settings at step 0, or stays removed
	MarkResized   = "resized"   // the checkpoint's reservoir gets this one's capacity
	MarkAhead     = "ahead"     // a reservoir has samples of both preparation and training
)

// PreparedOn returns a copy of the head's preparation, which is empty if that was of another checkpoint.
func (h Head) PreparedOn(base *Checkpoint) *Preparation {
	p := &Preparation{Base: base.ID, Reservoirs: map[string]string{}, Loaders: map[string]string{}}
	if h.Prepared != nil && h.Prepared.Base == base.ID {
		maps.Copy(p.Reservoirs, h.Prepared.Reservoirs)
		maps.Copy(p.Loaders, h.Prepared.Loaders)
		p.Moved = slices.Clone(h.Prepared.Moved)
	}
	return p
}

// Over returns the checkpoint's head with the prepared parts of the head now in place of its own.
// Those that are ahead come along only if ahead is set.
func (p *Preparation) Over(base, now Head, ahead bool) (head Head) {
	keepsReservoir := func(name string) bool {
		return p.Reservoirs[name] == MarkKept || ahead && p.Reservoirs[name] == MarkAhead
	}
	for _, r := range base.Reservoirs {
		if !keepsReservoir(r.Name) {
			head.Reservoirs = append(head.Reservoirs, r)
		}
	}
	for _, r := range now.Reservoirs {
		if keepsReservoir(r.Name) {
			head.Reservoirs = append(head.Reservoirs, r)
		}
	}
	keepsPosition := func(name string) bool {
		return p.Loaders[name] == MarkKept || ahead && slices.Contains(p.Moved, name)
	}
	for _, l := range base.Loaders {
		if !keepsPosition(l.Name) && p.Loaders[l.Name] != MarkRestarted {
			head.Loaders = append(head.Loaders, l)
		}
	}
	for _, l := range now.Loaders {
		switch {
		case keepsPosition(l.Name):
			head.Loaders = append(head.Loaders, l)
		case p.Loaders[l.Name] == MarkRestarted:
			l.State.Position = sampler.Position{}
			head.Loaders = append(head.Loaders, l)
		}
	}
	head.Sort()
	return head
}
