package store

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// putPrepared writes the run state that Resume goes to: the checkpoint base with the saved head's preparation.
// If that adds nothing, ref is the checkpoint's own head.
func (s *Store) putPrepared(stage *blocks.Stage, base *state.Checkpoint, ahead bool) (head state.Head, ref blocks.Ref, err error) {
	var was, now state.Head
	if err := s.file.Manifest(base.Head, &was); err != nil {
		return head, ref, s.unusable(base, err)
	}
	_ = s.file.Manifest(s.keeper.Saved.Head, &now) // a damaged head has no preparation to keep
	p := now.PreparedOn(base)
	if refused := s.settle(p, was, now); len(refused) > 0 && base.HasModel() && !ahead {
		return head, ref, errs.Mismatchf("reservoir %s was changed by a program that had not resumed, and also holds samples of "+
			"training that followed checkpoint %d (step %d), so it is ahead of that model; to set all of that aside, roll back to checkpoint %[2]d "+
			"(storectl rollback), or to keep it, use ResumeAhead (storectl resume --ahead)", errs.FirstFew(refused), base.ID, base.Step)
	}
	if len(p.Reservoirs)+len(p.Loaders) == 0 {
		return was, base.Head, nil
	}
	head = p.Over(was, now, true)
	if err := s.putPreparedReservoirs(stage, p, &head, was, now); err != nil {
		return head, ref, err
	}
	ref, err = head.Put(stage)
	if err != nil || ref == base.Head {
		return head, ref, err
	}
	if err := stage.Flush(); err != nil {
		return head, ref, err
	}
	if err := s.checkForResume(&state.Checkpoint{ID: base.ID + 1, Head: ref}); err != nil {
		return head, ref, fmt.Errorf("what was prepared after checkpoint %d: %w; roll back to that checkpoint", base.ID, err)
	}
	return head, ref, nil
}

// settle drops the marks that need no new checkpoint, and returns the quoted names of the reservoirs that are ahead.
func (s *Store) settle(p *state.Preparation, was, now state.Head) (ahead []string) {
	for _, name := range sortedKeys(p.Reservoirs) {
		old, h := reservoir.ManifestAt(s.file, was.Reservoir(name)).Header, reservoir.ManifestAt(s.file, now.Reservoir(name)).Header
		switch mark := p.Reservoirs[name]; {
		case was.Reservoir(name).IsZero() && h.Seen == 0 && !s.reservoirs.HasUnopened(name):
			delete(p.Reservoirs, name) // an open one stays, empty
		case mark == state.MarkAhead, mark == state.MarkResized && min(old.Seen, h.Capacity) > old.Held():
			p.Reservoirs[name] = state.MarkAhead
			ahead = append(ahead, strconv.Quote(name))
		}
	}
	if len(ahead) == 0 {
		p.Moved = nil
	}
	for name, mark := range p.Loaders {
		if mark == state.MarkRestarted && was.Loader(name) == nil && !s.loaders.HasUnopened(name) {
			delete(p.Loaders, name) // an open one stays, at step 0
		}
	}
	return ahead
}

// putPreparedReservoirs takes the last traces of training out of head: its draws, and its samples under a resize.
func (s *Store) putPreparedReservoirs(stage *blocks.Stage, p *state.Preparation, head *state.Head, was, now state.Head) error {
	for _, r := range now.Reservoirs {
		if p.Reservoirs[r.Name] == "" {
			continue
		}
		var m reservoir.Manifest
		err := s.file.Manifest(r.Manifest, &m)
		switch old := was.Reservoir(r.Name); {
		case err != nil:
		case p.Reservoirs[r.Name] == state.MarkResized:
			r.Manifest, err = s.reservoirs.PutResized(stage, r.Name, old, m.Header)
		case !old.IsZero():
			m.Header.Draws = min(m.Header.Draws, reservoir.ManifestAt(s.file, old).Header.Draws)
			r.Manifest, err = stage.PutManifest(m)
		}
		if err != nil {
			return errs.About(KindReservoir, r.Name, err)
		}
		head.Reservoirs = slices.DeleteFunc(head.Reservoirs, func(other state.Reservoir) bool { return other.Name == r.Name })
		head.Reservoirs = append(head.Reservoirs, r)
	}
	head.Sort()
	return nil
}
