package blocks

import "github.com/samplestore/samplestore/internal/ondisk"

// An entry is a block that is in the file, or that something lists although it is missing.
type entry struct {
	address
	data []byte // mapped and unchecked; nil if the block is missing
	// holders counts the root pointer, stages, pins and held manifests that name the block.
	holders int32
	// holding says that this manifest is counted among the holders of the blocks that it lists.
	holding bool
	// replaced lists earlier copies, damaged or written in a race. Readers may use them while the block is held.
	replaced []address
}

func (f *File) load(s *survey) error {
	f.root, f.nextID = s.root, s.nextID
	f.version, f.found = s.version, s.version
	f.spare.add(s.spare)
	f.table = make(map[Ref]*entry, len(s.addresses))
	if err := f.mapping.mapFile(); err != nil {
		return err
	}
	entries := make([]entry, len(s.addresses))
	for i, a := range s.addresses {
		data, err := f.mapping.bytes(a)
		if err != nil {
			return err
		}
		entries[i] = entry{address: a, data: data}
		if earlier := f.table[a.ref]; earlier != nil {
			entries[i].replaced = append(earlier.replaced, earlier.address)
		}
		f.table[a.ref] = &entries[i]
	}
	if f.readOnly {
		return nil
	}
	f.countFromRoot()
	return f.noteMeta()
}

// countFromRoot forgets all stages and pins, and marks as garbage what the root does not reach.
// If a manifest is damaged or a block is missing it marks nothing, so that the rest can be salvaged.
func (f *File) countFromRoot() {
	for _, e := range f.table {
		e.holders, e.holding = 0, false
	}
	if !f.hold(f.root) {
		return
	}
	for _, e := range f.table {
		if e.holders == 0 {
			f.discard(e)
		} else {
			f.garbage = append(f.garbage, e.replaced...)
			e.replaced = nil
		}
	}
}

// hold adds a holder to a block. It reports whether the manifests that this made it read were intact, and their blocks present.
func (f *File) hold(ref Ref) bool {
	if ref.IsZero() {
		return true
	}
	e := f.table[ref]
	if e == nil {
		e = &entry{address: address{ref: ref}}
		f.table[ref] = e
	}
	e.holders++
	if ref.Kind != ondisk.KindManifest || e.holding {
		return e.data != nil
	}
	children, intact := e.children()
	e.holding = intact
	for _, child := range children {
		intact = f.hold(child) && intact
	}
	return intact
}

// release takes a holder from a block. The last one makes it garbage.
func (f *File) release(ref Ref) {
	e := f.table[ref]
	if e == nil {
		return
	}
	e.holders--
	if e.holders > 0 {
		return
	}
	f.discard(e)
	if e.holding {
		children, _ := e.children() // if it was damaged since, they stay until the next open
		for _, child := range children {
			f.release(child)
		}
	}
}

func (f *File) discard(e *entry) {
	delete(f.table, e.ref)
	if e.data != nil {
		f.garbage = append(append(f.garbage, e.replaced...), e.address)
	}
}

func (e *entry) children() (children Refs, intact bool) {
	err := catchFaults(func() error {
		payload, err := check(e.ref, e.data)
		if err == nil {
			children, err = DecodeManifest(payload, nil)
		}
		return err
	})
	return children, err == nil
}

// Root returns the root manifest, which is zero in a new file.
func (f *File) Root() Ref {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.root
}

// Pin keeps blocks, and all that they list, until Unpin. Something must hold them during the call.
func (f *File) Pin(refs ...Ref) {
	f.each(refs, func(ref Ref) { f.hold(ref) })
}

// Unpin undoes Pin. A later commit deletes the blocks that nothing holds any more.
func (f *File) Unpin(refs ...Ref) { f.each(refs, f.release) }

func (f *File) each(refs []Ref, do func(Ref)) {
	if f.readOnly {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	for _, ref := range refs {
		do(ref)
	}
}
