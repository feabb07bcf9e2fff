package blocks

import (
	"fmt"
	"runtime/debug"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// catchFaults turns a fault on mapped memory, from a failing disk or a file cut short, into an error.
func catchFaults(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = corrupt("part of the file cannot be read")
		default:
			panic(r)
		}
	}()
	return fn()
}

// Guard runs fn, which alone may touch mapped bytes. It keeps Close waiting, so fn
// must not block, call the user's code, or call a method of f other than Map.
func (f *File) Guard(fn func() error) error {
	f.life.RLock()
	defer f.life.RUnlock()
	if f.closed {
		return errs.ErrClosed
	}
	return f.explain(catchFaults(fn))
}

// Map returns the unchecked bytes of blocks, nil for a missing one. They
// may be touched inside Guard, for as long as something holds the blocks.
func (f *File) Map(refs ...Ref) [][]byte {
	mapped := make([][]byte, len(refs))
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, ref := range refs {
		if e := f.table[ref]; e != nil {
			mapped[i] = e.data
		}
	}
	return mapped
}

// check returns the payload of a block if it is the one that ref names.
func check(ref Ref, block []byte) ([]byte, error) {
	if block == nil {
		return nil, corrupt("%v is missing", ref)
	}
	payload, err := ondisk.Open(ref.Kind, block)
	if err == nil && RefOf(block) != ref {
		err = corrupt("another block is in its place")
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w", ref, err)
	}
	return payload, nil
}

// fetch spares a long read of mapped bytes from faulting them in a page at a time.
func fetch(mapped []byte) []byte {
	if len(mapped) > 2*pageSize {
		WillNeed(mapped)
	}
	return mapped
}

// Check verifies a block where it lies.
func (f *File) Check(ref Ref) error {
	return f.Guard(func() error {
		_, err := check(ref, fetch(f.Map(ref)[0]))
		return err
	})
}

// Has reports whether the file has a block, intact or not.
func (f *File) Has(ref Ref) bool { return f.Map(ref)[0] != nil }

// Read returns a checked copy of a whole block, in buf if it is large enough.
// The payload starts at ondisk.HeaderSize.
func (f *File) Read(buf []byte, ref Ref) (block []byte, err error) {
	err = f.Guard(func() error {
		if mapped := f.Map(ref)[0]; mapped != nil {
			block = append(buf[:0], fetch(mapped)...)
		}
		_, err := check(ref, block)
		return err
	})
	return block, err
}

// Payload returns a checked copy of a block's payload.
func (f *File) Payload(ref Ref) ([]byte, error) {
	block, err := f.Read(nil, ref)
	if err != nil {
		return nil, err
	}
	return block[ondisk.HeaderSize:], nil
}

// Manifest decodes a manifest into body. The zero Ref leaves body as it is.
func (f *File) Manifest(ref Ref, body any) error {
	if ref.IsZero() {
		return nil
	}
	payload, err := f.Payload(ref)
	if err == nil {
		_, err = DecodeManifest(payload, body)
	}
	return err
}

// Children returns the blocks that a manifest lists.
func (f *File) Children(ref Ref) (Refs, error) {
	payload, err := f.Payload(ref)
	if err != nil {
		return nil, err
	}
	return DecodeManifest(payload, nil)
}
