package reservoir

import "github.com/samplestore/samplestore/internal/state"

const (
	LookAhead   = lookAhead
	StreamMagic = streamMagic
)

// GroupOf returns the reservoirs of a store.
func GroupOf(owner state.Owner) *Group { return state.KeeperOf(owner).Reservoirs.(*Group) }
