package store

import (
	"cmp"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// checkForResume verifies a checkpoint, but for the older samples of a large reservoir which the checkpoints before
// it also have, as many as default retention keeps. Going back would not escape their damage, and each read checks them.
func (s *Store) checkForResume(e *state.Checkpoint) error {
	checked := map[blocks.Ref]error{}
	var head state.Head
	if err := s.file.Manifest(e.Head, &head); err != nil {
		return err
	}
	before := sync.OnceValue(func() []state.Head { return s.headsBefore(e) })
	for _, r := range head.Reservoirs {
		earlier := func() (manifests blocks.Refs) {
			for _, other := range before() {
				manifests = append(manifests, other.Reservoir(r.Name))
			}
			return manifests
		}
		for _, ref := range reservoir.SharedOlder(s.file, r.Manifest, earlier) {
			checked[ref] = nil
		}
	}
	return s.checkWhole(e, checked)
}

// headsBefore returns the run states of the last few checkpoints before e that differ from it.
func (s *Store) headsBefore(e *state.Checkpoint) []state.Head {
	heads, seen := []state.Head{}, blocks.Refs{e.Head}
	for other := range s.keeper.Saved.History.NewestFirst() {
		if other.Resumes() && other.ID < e.ID && !slices.Contains(seen, other.Head) {
			var head state.Head
			_ = s.file.Manifest(other.Head, &head) // damage there only spares less
			heads = append(heads, head)
			seen = append(seen, other.Head)
			if len(heads) == state.DefaultKeep-1 {
				break
			}
		}
	}
	return heads
}

// checkWhole verifies all that a checkpoint reaches. It skips the blocks in checked, and adds the rest.
func (s *Store) checkWhole(e *state.Checkpoint, checked map[blocks.Ref]error) error {
	return cmp.Or(s.checkTree(e.Head, checked), s.checkTree(e.Blobs, checked))
}

func (s *Store) checkTree(root blocks.Ref, checked map[blocks.Ref]error) error {
	tree, err := blocks.Walk(blocks.From(s.file), root, nil)
	if err != nil {
		return err
	}
	for _, ref := range tree.Leaves {
		if _, known := checked[ref]; !known {
			checked[ref] = s.file.Check(ref)
		}
		if err := checked[ref]; err != nil {
			return err
		}
	}
	return nil
}
