package store

import (
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// lives lists the sorts of thing in the run state. Reservoirs come first, since their cut takes longest to ready.
func (s *Store) lives() []state.Live { return []state.Live{s.reservoirs, s.loaders} }

// endRun stops every loader and reservoir where it is, or with nil lets them go on.
func (s *Store) endRun(why error) {
	for _, live := range s.lives() {
		live.End(why)
	}
}

// A restoration is a saved run state, loaded and found to suit the open handles, but not yet in force.
type restoration struct {
	store *Store
	head  state.Head
	parts []state.Restoration
}

// load reads a head. The caller holds the keeper's lock, and must discard the result, also after applying it.
func (s *Store) load(ref blocks.Ref) (restoration, error) {
	var head state.Head
	if err := s.file.Manifest(ref, &head); err != nil {
		return restoration{}, fmt.Errorf("run state: %w", err)
	}
	return s.loadHead(head)
}

func (s *Store) loadHead(head state.Head) (restoration, error) {
	r := restoration{store: s, head: head}
	for _, live := range slices.Backward(s.lives()) {
		part, err := live.Load(head)
		if err != nil {
			return r, err
		}
		r.parts = append(r.parts, part)
	}
	return r, nil
}

func (r restoration) discard() {
	for _, part := range r.parts {
		part.Discard()
	}
}

func (r restoration) apply() {
	r.store.keeper.RunDamage = nil
	r.store.collecting = collectingIn(r.head)
	for _, part := range r.parts {
		part.Apply()
	}
}

// restore sets the run state to a saved head, in memory only.
func (s *Store) restore(head blocks.Ref) error {
	r, err := s.load(head)
	defer r.discard()
	if err == nil {
		r.apply()
	}
	return err
}
