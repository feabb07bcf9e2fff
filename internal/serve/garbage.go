package serve

import (
	"runtime/debug"
	"sync"
)

// A blob passes through buffers that bbolt drops at each commit, and that hold no pointers.
// To collect them sooner costs little, and takes a quarter off the memory that a checkpoint adds.
const eagerGCPercent = 40

var eager struct {
	sync.Mutex
	users, usual int
}

// collectEagerly holds until the function that it returns is called.
func collectEagerly() (stop func()) {
	eager.Lock()
	defer eager.Unlock()
	if eager.users == 0 {
		eager.usual = debug.SetGCPercent(eagerGCPercent)
	}
	eager.users++
	return func() {
		eager.Lock()
		defer eager.Unlock()
		eager.users--
		if eager.users == 0 {
			debug.SetGCPercent(eager.usual)
		}
	}
}
