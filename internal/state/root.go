package state

import "github.com/samplestore/samplestore/internal/blocks"

// Root lists all that a store holds.
type Root struct {
	Lineage        []Branch    `msgpack:"lineage"`
	CatalogPages   blocks.Refs `msgpack:"catalog"`
	Head           blocks.Ref  `msgpack:"head"`
	HistoryPages   blocks.Refs `msgpack:"history"`
	LastCheckpoint int         `msgpack:"last_checkpoint"`
	// Ancestry has pages of the branches that came before Lineage, oldest first.
	Ancestry blocks.Refs `msgpack:"ancestry,omitempty"`
	// Keep is how many checkpoints without a name are kept, or KeepAll or KeepUnknown. See StoredKeep.
	Keep int `msgpack:"keep,omitempty"`
	// SetAside says that an automatic checkpoint has samples which must stay until retention drops it.
	SetAside bool `msgpack:"set_aside,omitempty"`
	// IdleSince is set if the state has only been resumed or read since the one with this id.
	IdleSince *Branch `msgpack:"idle_since,omitempty"`
	// Partial is set if a pull left something out.
	Partial *Partial `msgpack:"part,omitempty"`
}

// Features implements blocks.Featured.
func (m Root) Features() map[string]bool {
	return map[string]bool{
		"keep":          m.Keep != 0 && m.Keep != DefaultKeep,
		"set_aside":     m.SetAside,
		"ancestry":      len(m.Ancestry) > 0,
		featurePrepared: m.Partial != nil && m.Partial.LeftPrepared,
	}
}

// Saved is the root with its lists decoded. Its slices are never changed in place.
type Saved struct {
	Root
	Objects Catalog
	History History
	// Idle tells commit that this state holds no work that the last one lacks.
	Idle bool
}

// LoadState decodes a root and its lists.
func LoadState(file blocks.ManifestReader, root blocks.Ref) (state Saved, err error) {
	if err := file.Manifest(root, &state.Root); err != nil {
		return state, err
	}
	if err := state.Objects.Load(file, state.CatalogPages...); err != nil {
		return state, err
	}
	err = state.History.Load(file, state.HistoryPages...)
	return state, err
}

// Put writes the state's manifests, and returns its root.
func (state *Saved) Put(w blocks.ManifestWriter) (root blocks.Ref, err error) {
	hasSamples := func(e *Checkpoint) bool { return e.Origin == OriginAutomatic && !e.OnlyPositions }
	state.SetAside = state.SetAside && state.History.Find(hasSamples) != nil
	if state.CatalogPages, err = state.Objects.put(w); err != nil {
		return root, err
	}
	if state.HistoryPages, err = state.History.put(w); err != nil {
		return root, err
	}
	return w.PutManifest(state.Root)
}

// Heads returns each head of a state once, oldest first.
func (state *Saved) Heads() (refs blocks.Refs) {
	seen := map[blocks.Ref]bool{{}: true}
	for _, e := range append(state.History.Flat(), Checkpoint{Head: state.Head}) {
		if !seen[e.Head] {
			refs = append(refs, e.Head)
			seen[e.Head] = true
		}
	}
	return refs
}
