package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// writeBehindBytes is the size of transaction from which the disk is started early.
const writeBehindBytes = 2 << 20

func size(batch []pending) (bytes int) {
	for _, p := range batch {
		bytes += len(p.block)
	}
	return bytes
}

// A change is what a transaction does besides storing blocks.
type change struct {
	root    *Ref // nil to keep it
	version int  // of the format, if that is to rise
	buckets []string
}

// write stores blocks in one transaction, and holds each once. It raises the format version if they need that.
func (f *File) write(batch []pending, c change) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if err := f.checkPlace(); err != nil {
		return err
	}
	for _, p := range batch {
		c.version = max(c.version, VersionFor(p.block))
	}
	added := make([]address, len(batch))
	put := func(tx *bolt.Tx) error {
		if c.version > f.version {
			if err := raise(tx, c); err != nil {
				return err
			}
		}
		for i, p := range batch {
			added[i] = address{ref: p.ref, id: f.nextID}
			f.nextID++
			if err := putBlock(tx, added[i], p.block); err != nil {
				return err
			}
		}
		return nil
	}
	attempt := func() error {
		if err := f.makeRoom(batch); err != nil {
			return err
		}
		return f.transact(c.root, put)
	}
	if size(batch) >= writeBehindBytes {
		defer writeBehind(f.file)()
	}
	err := attempt()
	// A transaction cannot use the pages that it frees itself.
	if outOfSpace(err) && f.hasGarbage() && f.collect() == nil {
		err = attempt()
	}
	if err != nil {
		return err
	}
	if c.root != nil {
		err = f.mirror()
	}
	if err == nil {
		err = f.admit(added, c)
	}
	if err != nil {
		return f.fail(err)
	}
	return nil
}

func putBlock(tx *bolt.Tx, a address, block []byte) error {
	kind := tx.Bucket([]byte(buckets[a.ref.Kind]))
	kind.FillPercent = 1 // ids only grow
	key := a.key()
	own, err := kind.CreateBucket(key)
	if err != nil {
		return err
	}
	if len(block) < minValueSize {
		block = append(make([]byte, 0, minValueSize), block...)[:minValueSize]
	}
	return own.Put(key[:idSize], block)
}

// admit enters committed blocks in the table, and moves the root.
func (f *File) admit(added []address, c change) error {
	err := f.db.View(func(tx *bolt.Tx) error {
		for i, a := range added {
			added[i].page = uint64(tx.Bucket([]byte(buckets[a.ref.Kind])).Bucket(a.key()).Root())
		}
		return nil
	})
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range added {
		data, err := f.mapping.bytes(a)
		if err != nil {
			return err
		}
		e := f.table[a.ref]
		if e == nil {
			e = &entry{}
			f.table[a.ref] = e
		} else if e.data != nil {
			e.replaced = append(e.replaced, e.address)
		}
		e.address, e.data = a, data
	}
	for _, a := range added {
		f.hold(a.ref)
	}
	if c.root != nil {
		f.hold(*c.root)
		f.release(f.root)
		f.root = *c.root
	}
	f.version = max(f.version, c.version)
	return nil
}

// transact commits one transaction, which also disposes of some garbage and writes the root pointer.
func (f *File) transact(root *Ref, edit func(*bolt.Tx) error) (err error) {
	if f.failed != nil {
		return f.failed
	}
	f.mu.Lock()
	doomed := f.garbage[:min(len(f.garbage), maxDeletes)]
	if root == nil {
		root = new(f.root)
	}
	f.mu.Unlock()

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = f.fail(corrupt("the file changed under its writer: %v", r))
		}
	}()
	var kept []address
	err = f.db.Update(func(tx *bolt.Tx) (err error) {
		// Growing costs a sync, and bbolt's default step would make every store 16 MiB. Close gives back the rest.
		f.db.AllocSize = int(min(max(tx.Size()/8, 32<<10), 16<<20))
		if kept, err = f.dispose(tx, doomed); err != nil {
			return err
		}
		if edit != nil {
			if err := edit(tx); err != nil {
				return err
			}
		}
		return putRoot(tx, *root, f.nextID)
	})
	if err == nil {
		err = f.noteMeta()
	}
	if outOfSpace(err) {
		return fmt.Errorf("nothing was saved: %w", err)
	} else if err != nil {
		return f.fail(err)
	}
	f.spare.add(kept)
	f.mu.Lock()
	f.garbage = f.garbage[len(doomed):]
	f.mu.Unlock()
	return nil
}

// outOfSpace reports a refused write, after which bbolt has rolled back cleanly.
func outOfSpace(err error) bool {
	var pathErr *fs.PathError
	return errors.As(err, &pathErr) && pathErr.Op == "write" &&
		slices.ContainsFunc(diskFull, func(full error) bool { return errors.Is(err, full) })
}

// fail stops all writing, since it is unknown whether the last commit reached the disk.
func (f *File) fail(cause error) error {
	if f.failed == nil {
		f.failed = fmt.Errorf("a write failed, so the store takes no more until it is reopened: %w", cause)
	}
	return f.failed
}

// Failed reports whether the file takes no more writes until it is opened again.
func (f *File) Failed() bool {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.failed != nil
}
