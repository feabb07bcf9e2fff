// Package replica joins package store, which knows what a saved state means, to package
// remote, which moves blocks. It keeps what passes between them out of the public API.
package replica

import "github.com/samplestore/samplestore/internal/blocks"

// A State is a saved state, here or on a remote. Its Root is zero if nothing was saved.
type State struct {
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
	// Made holds the manifests that neither side has.
	Made map[blocks.Ref][]byte
	// Ahead says that the destination stays because it continues the source.
	Ahead bool
	// SameContents says that only the record of where the destination stands would change.
	SameContents bool
}

// PutManifest adds a manifest to Made.
func (p *Plan) PutManifest(body any) (blocks.Ref, error) {
	block, err := blocks.EncodeManifest(body)
	if err != nil {
		return blocks.Ref{}, err
	}
	if p.Made == nil {
		p.Made = map[blocks.Ref][]byte{}
	}
	ref := blocks.RefOf(block)
	p.Made[ref] = block
	return ref, nil
}

// Package store sets these when it is initialised.
var (
	// PlanPush and PlanPull give ErrConflict rather than lose work, unless forced.
	// To resend, a plan must need nothing that only the remote has.
	PlanPush func(local, remote State, force, resend bool) (Plan, error)
	PlanPull func(local, remote State, want Selection, force bool) (Plan, error)
	// InPlace names the datasets whose data lies outside the store.
	InPlace func(State) ([]string, error)
	// AboutFile words an error in opening a store.
	AboutFile func(doing, path string, err error) error
)
