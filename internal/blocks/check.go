package blocks

import (
	"bytes"
	"errors"
	"time"
	"unsafe"
)

// ErrBusy means that a live writer never paused for long enough to have bbolt's pages checked.
var ErrBusy = errors.New("the writer committed during every attempt")

// CheckPages checks bbolt's own pages in the newest commit, and that each page has one use.
//
// It needs no lock. A transaction writes only to pages that are free in the commit before
// it, so a walk is of one commit if the meta pages are the same after it as before.
func (f *File) CheckPages(patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; {
		before, err := readMeta(f.file)
		if err == nil {
			err = new(survey).walk(newWalker(f.file, before), true)
		}
		if err == nil && before.intact < 2 {
			err = corrupt("one of the two meta pages fails its checksum")
		}
		if err != nil && !f.Steady() {
			time.Sleep(5 * time.Millisecond) // a meta page may have been read while it was being written
		}
		if after, _ := readMeta(f.file); after == before {
			return err
		}
		if time.Now().After(deadline) {
			return ErrBusy
		}
	}
}

// CheckLoaded is Check for a block that was preloaded. It also checks the header of the page that the block starts in.
func (f *File) CheckLoaded(ref Ref) (leaf, block error) {
	mapped := f.Map(ref)[0]
	block = f.Guard(func() error {
		_, err := check(ref, mapped)
		return err
	})
	if a, ok := f.locate(ref); ok {
		leaf = f.Guard(func() error {
			if !bytes.Equal(leafOf(mapped), leafHeader(a)) {
				return corrupt("page %d, which holds %v, has a bad header", a.page, ref)
			}
			return nil
		})
	}
	return leaf, block
}

// leafOf returns the bytes that precede a mapped block, which are on the same page.
func leafOf(mapped []byte) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(&mapped[0]), -blockOffset)), blockOffset)
}
