// Package audit has what a kind of object is checked and mended with. Package upkeep drives it.
package audit

import (
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// An Kind checks and mends the objects of one kind, in one file.
type Kind interface {
	Traits() Traits
	// Check returns an object's damage, with its name.
	Check(o state.Object) []Damage
	// Mend writes to the new store what can be kept of an object with this damage.
	Mend(m *Mender, o state.Object, damage []Damage) Mended
}

// Traits say how to recognise the objects of a kind.
type Traits struct {
	Name state.Kind
	Home Home
	// Marker is a field that only its manifests have, by which they are found once their list is lost. It may be "".
	Marker string
}

// A Home is the sort of list that names the objects of a kind.
type Home int

// The homes.
const (
	InCatalog Home = iota
	InHead
	InCheckpoint
)

// Mended is what takes the place of a damaged object in the new store.
type Mended struct {
	// Objects are for the caller to list.
	Objects []state.Object
	// Damage has the outcomes.
	Damage []Damage
	// Resumable says that a run can go on without what was lost.
	Resumable bool
}

// Incomplete reports whether a run could not go on from the object.
func (m Mended) Incomplete() bool {
	return !m.Resumable && slices.ContainsFunc(m.Damage, func(d Damage) bool { return d.Lost })
}

// Manifest returns that of the first object, or zero if there is none.
func (m Mended) Manifest() blocks.Ref {
	if len(m.Objects) == 0 {
		return blocks.Ref{}
	}
	return m.Objects[0].Manifest
}

// A Previewer is a Kind that works on the whole state, beside the checks of single objects.
type Previewer interface {
	Preview(saved *state.Saved) (wait func())
}

// An Adopter is a Kind that can make an object of blocks that no manifest lists.
type Adopter interface {
	Adopt(m *Mender, strays blocks.Refs) []Damage
}
