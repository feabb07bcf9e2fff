package blocks

import (
	"sync"
	"unsafe"
)

// A spreadLock is a sync.RWMutex whose readers seldom share a cache line.
type spreadLock [16]struct {
	sync.RWMutex
	_ [128 - unsafe.Sizeof(sync.RWMutex{})]byte
}

// reader returns the lock for the calling goroutine to share, chosen by where its stack is.
func (l *spreadLock) reader() *sync.RWMutex {
	var here byte
	return &l[uint64(uintptr(unsafe.Pointer(&here))>>11)*0x9e3779b97f4a7c15>>60].RWMutex
}

func (l *spreadLock) Lock() {
	for i := range l {
		l[i].Lock()
	}
}

func (l *spreadLock) Unlock() {
	for i := range l {
		l[i].Unlock()
	}
}
