package state

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// A Live is one sort of thing in the run state, such as all the positions or all the reservoirs.
// Its methods are called under the keeper's lock.
type Live interface {
	// Take notes the present state in a draft, and keeps it from changing until the cut's Resume.
	// So the cuts of several Lives are of one instant.
	Take(*Draft) (Cut, error)
	// Load reads its share of a head, and checks that it suits the open handles.
	Load(Head) (Restoration, error)
	// DropAllBut forgets what a head lacks, and ends its handles.
	DropAllBut(Head)
	// End stops every handle where it is, or with nil lets them go on.
	End(why error)
}

// A Draft is a head in the making.
type Draft struct {
	Head
	// Restarted names the loaders that were restarted since the last save.
	Restarted []string
}

// A Cut is a Live at one instant, on its way to the file. After Resume it holds references and no lock.
type Cut interface {
	Resume()
	// Put stages what is not yet in the file, and adds that to the head.
	Put(*blocks.Stage, *Head) error
	// Stored says that the stage was written. It comes before the stage's release.
	Stored()
	// Release comes after the release of the stage, which may still be reading the cut's memory.
	Release()
}

// A Restoration is a saved state that is loaded, but not yet in force.
type Restoration interface {
	// Apply puts it in force. Open handles follow, and what it lacks goes back to empty or step 0.
	Apply()
	// Discard frees what Apply has not taken.
	Discard()
}

// ErrRemoved ends the handles of something that was taken out of the run state.
var ErrRemoved = errs.Errorf(errs.ErrClosed, "it was removed")

// Withdraw takes a member out of a Live's map and returns it, unless save then fails.
func Withdraw[T any](members map[string]T, name string, save func() error) (T, error) {
	member := members[name]
	delete(members, name)
	err := save()
	if err != nil {
		members[name] = member
	}
	return member, err
}
