package store

import (
	"cmp"

	"github.com/samplestore/samplestore/internal/blocks"
)

// rootManifest lists all that a store holds.
type rootManifest struct {
	Lineage        []branch    `msgpack:"lineage"`
	Catalog        blocks.Refs `msgpack:"catalog"`
	Head           blocks.Ref  `msgpack:"head"`
	History        blocks.Refs `msgpack:"history"`
	LastCheckpoint int         `msgpack:"last_checkpoint"`
	// Ancestry has pages of the branches that came before Lineage, oldest first.
	Ancestry blocks.Refs `msgpack:"ancestry,omitempty"`
	// Keep is how many checkpoints without a name are kept, or -1 for all. See retention.
	Keep int `msgpack:"keep,omitempty"`
	// IdleSince is set if the state has only been resumed or read since the one with this id.
	IdleSince *branch `msgpack:"idle_since,omitempty"`
	// Part is set if a pull left something out.
	Part *part `msgpack:"part,omitempty"`
}

// savedState is the root with its lists decoded. Its slices are never changed in place.
type savedState struct {
	rootManifest
	objects catalog
	history history
	// idle tells commit that this state holds no work that the last one lacks.
	idle bool
}

func loadState(file blocks.ManifestReader, root blocks.Ref) (state savedState, err error) {
	if err := file.Manifest(root, &state.rootManifest); err != nil {
		return state, err
	}
	if err := state.objects.load(file, state.Catalog...); err != nil {
		return state, err
	}
	err = state.history.load(file, state.History...)
	return state, err
}

// put writes the state's manifests, and returns its root.
func (state *savedState) put(w blocks.ManifestWriter) (root blocks.Ref, err error) {
	if state.Catalog, err = state.objects.put(w); err != nil {
		return root, err
	}
	if state.History, err = state.history.put(w); err != nil {
		return root, err
	}
	return w.PutManifest(state.rootManifest)
}

// commit makes next the saved state, with the stage's blocks. The caller holds s.mu.
func (s *Store) commit(stage *blocks.Stage, next savedState) error {
	next.Keep = cmp.Or(s.keep, next.Keep)
	next.IdleSince = nil
	if next.idle {
		next.IdleSince, next.idle = new(s.saved.lastWork()), false
	}
	if err := next.countCommit(stage, s.branch); err != nil {
		return err
	}
	root, err := next.put(stage)
	if err != nil {
		return err
	}
	if err := stage.Commit(root); err != nil {
		return err
	}
	s.saved = next
	return nil
}
