package blocks

import (
	"slices"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

// A Lister passes a checked copy of each of some manifests to use, in any order.
type Lister func(manifests Refs, use func(block []byte) error) error

// A Tree is the blocks under a root.
type Tree struct {
	Leaves    Refs // all but the manifests
	Manifests Refs // the deepest first
	Version   int  // the lowest format version of a store that has them
}

// All returns the blocks in an order in which to copy them.
func (t Tree) All() Refs { return slices.Concat(t.Leaves, t.Manifests) }

// Walk finds each block under root once. It reads a level of manifests at
// a time, so that a remote can fetch them together. It skips the blocks in seen, which may be nil, and adds the rest.
func Walk(read Lister, root Ref, seen map[Ref]bool) (Tree, error) {
	if seen == nil {
		seen = map[Ref]bool{}
	}
	tree := Tree{Version: migrations.Current}
	var next Refs
	note := func(ref Ref) {
		if ref.IsZero() || seen[ref] {
			return
		}
		seen[ref] = true
		if ref.Kind == ondisk.KindManifest {
			next = append(next, ref)
		} else {
			tree.Leaves = append(tree.Leaves, ref)
		}
	}
	note(root)
	for len(next) > 0 {
		level := next
		next = nil
		tree.Manifests = slices.Concat(level, tree.Manifests)
		err := read(level, func(block []byte) error {
			tree.Version = max(tree.Version, VersionFor(block))
			children, err := DecodeManifest(block[ondisk.HeaderSize:], nil)
			for _, child := range children {
				note(child)
			}
			return err
		})
		if err != nil {
			return Tree{}, err
		}
	}
	return tree, nil
}

// From returns a Lister that stops at the first manifest that cannot be read.
func From(source Source) Lister {
	return func(manifests Refs, use func([]byte) error) error {
		for _, ref := range manifests {
			block, err := source.Read(nil, ref)
			if err != nil {
				return err
			}
			if err := use(block); err != nil {
				return err
			}
		}
		return nil
	}
}

// Reach is Walk for a file that may be damaged: it goes no further than a manifest that cannot be read.
func (f *File) Reach(root Ref, seen map[Ref]bool) Refs {
	tree, _ := Walk(func(manifests Refs, use func([]byte) error) error {
		for i := range manifests {
			_ = From(f)(manifests[i:i+1], use)
		}
		return nil
	}, root, seen)
	return tree.All()
}

// Bytes returns the size of the blocks together.
func (refs Refs) Bytes() (size int) {
	for _, ref := range refs {
		size += int(ref.Size)
	}
	return size
}
