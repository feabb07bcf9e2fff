package blocks

import (
	"runtime"
	"sync"
)

// A Pin keeps a manifest, and the blocks that it lists, for a handle that has no Close.
type Pin struct {
	File *File
	Ref  Ref

	once    sync.Once
	cleanup runtime.Cleanup
}

// NewPin holds ref until the result is released or unreachable. Something must hold ref during the call.
func NewPin(file *File, ref Ref) *Pin {
	file.Pin(ref)
	p := &Pin{File: file, Ref: ref}
	p.cleanup = runtime.AddCleanup(p, func(ref Ref) { file.Unpin(ref) }, ref)
	return p
}

// Release ends the pin, and may be repeated.
func (p *Pin) Release() {
	p.once.Do(func() {
		p.cleanup.Stop()
		p.File.Unpin(p.Ref)
	})
}
