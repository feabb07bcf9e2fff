// Package replica decides what a push or a pull leaves at its destination. Package remote moves the blocks.
package replica

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

func conflictf(format string, args ...any) error {
	return errs.Errorf(errs.ErrConflict, format, args...)
}

// divergence describes two states that each have work that the other lacks.
func divergence(ours, theirs *descent) string {
	if ours.related(theirs) {
		return "the store and the remote have both changed since they were the same"
	}
	return "the remote holds another store"
}

// InPlace names the datasets whose data lies outside the store.
func InPlace(at Side) (names []string, err error) {
	var root state.Root
	var objects state.Catalog
	if err := at.Manifest(at.Root, &root); err != nil {
		return nil, err
	}
	if err := objects.Load(at, root.CatalogPages...); err != nil {
		return nil, err
	}
	for o := range objects.All() {
		if o.Kind != state.KindDataset {
			continue
		}
		inPlace, err := dataset.IsInPlace(at, o.Manifest)
		if err != nil {
			return nil, errs.About(o.Kind, o.Name, err)
		}
		if inPlace {
			names = append(names, o.Name)
		}
	}
	return names, nil
}

// A Side is a saved state, here or on a remote. Its Root is zero if nothing was saved.
type Side struct {
	blocks.ManifestReader
	Root blocks.Ref
	// File is the local store, or nil.
	File *blocks.File
}

// A Selection says what to pull. The zero Selection is everything.
type Selection struct {
	Objects    []string
	Datasets   bool
	Checkpoint string
}

// A Plan is the state that a push or pull is to leave at its destination.
type Plan struct {
	// Root is zero if the destination is to stay as it is.
	Root blocks.Ref
	// Overlay holds the manifests that neither side has.
	blocks.Overlay
	// Ahead says that the destination stays because it continues the source.
	Ahead bool
	// SameContents says that only the record of where the destination stands would change.
	SameContents bool
	// LeftSamples counts, by reservoir, those of training that a pull of the latest checkpoint leaves on the remote.
	LeftSamples map[string]int
}

// KeepIsUnknown reports whether a state keeps all checkpoints only because it was never given a number.
func KeepIsUnknown(at Side) (bool, error) {
	var saved state.Saved
	err := at.Manifest(at.Root, &saved.Root)
	if err == nil && saved.Keep == 0 {
		err = saved.History.Load(at, saved.HistoryPages...)
	}
	return saved.StoredKeep() == state.KeepUnknown, err
}
