package blocks

import (
	"bytes"

	bolt "go.etcd.io/bbolt"
)

// Every commit rewrites bbolt's whole list of free pages. So once that list is long, a block that
// nothing holds is only moved to the spare bucket, and is deleted when a write needs its room.
const spareBucket = "spare"

// maxDeletes bounds the blocks that one transaction deletes.
const maxDeletes = 8192

// treePages is the room that a transaction is given for bbolt's own pages.
const treePages = 32

// freePageLimit is the length of the free list from which garbage is kept as spare.
func freePageLimit() uint64 { return uint64(2 * TransactionBytes / pageSize) }

func (f *File) hasGarbage() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.garbage) > 0
}

// collect disposes of all garbage.
func (f *File) collect() error {
	for f.hasGarbage() {
		if err := f.transact(nil, nil); err != nil {
			return err
		}
	}
	return nil
}

// dispose takes blocks out of their buckets.
func (f *File) dispose(tx *bolt.Tx, doomed []address) error {
	stats := f.db.Stats()
	free := uint64(stats.FreePageN + stats.PendingPageN)
	for _, a := range doomed {
		kind := tx.Bucket([]byte(buckets[a.ref.Kind]))
		if free += a.pages(); free <= freePageLimit() {
			if err := f.deleteBlock(kind, a); err != nil {
				return err
			}
			continue
		}
		spare, err := tx.CreateBucketIfNotExists([]byte(spareBucket))
		if err == nil {
			err = kind.MoveBucket(a.key(), spare)
		}
		if err != nil {
			return err
		}
		f.mayHaveSpare = true
	}
	return nil
}

// makeRoom deletes spare blocks, oldest first, until a batch fits in free pages or none is left.
// That takes transactions of its own, since none can use the pages that it frees itself.
func (f *File) makeRoom(batch []pending) error {
	var need, longest uint64
	for _, p := range batch {
		pages := address{ref: p.ref}.pages()
		need, longest = need+pages, max(longest, pages)
	}
	for pages := max(need, freePageLimit()/2); need > 0 && f.mayHaveSpare; pages *= 2 {
		room, err := f.freeRuns(longest)
		if err != nil || room*longest >= need+treePages {
			return err
		}
		left := true
		if err := f.transact(nil, func(tx *bolt.Tx) (err error) {
			left, err = f.deleteSpare(tx, pages)
			return err
		}); err != nil {
			return err
		}
		f.mayHaveSpare = left
	}
	return nil
}

// deleteSpare frees at least this many pages, or else all, and reports whether any spare block is left.
func (f *File) deleteSpare(tx *bolt.Tx, pages uint64) (left bool, err error) {
	spare := tx.Bucket([]byte(spareBucket))
	if spare == nil {
		return false, nil
	}
	var oldest []address
	cursor := spare.Cursor()
	key, _ := cursor.First()
	for freed := uint64(0); key != nil && freed < pages; key, _ = cursor.Next() {
		a := addressOf(key, uint64(spare.Bucket(key).Root()))
		oldest, freed = append(oldest, a), freed+a.pages()
	}
	for _, a := range oldest {
		if err := f.deleteBlock(spare, a); err != nil {
			return true, err
		}
	}
	return key != nil, nil
}

// freeRuns counts how many runs of this many pages bbolt has free.
func (f *File) freeRuns(length uint64) (runs uint64, err error) {
	m, err := readMeta(f.file)
	if err != nil {
		return 0, err
	}
	w := walker{file: f.file, meta: m}
	ids, err := w.freePages()
	var run, last uint64
	for _, id := range ids {
		if run++; id != last+1 {
			run = 1
		}
		if last = id; run%length == 0 {
			runs++
		}
	}
	return runs, err
}

// deleteBlock first mends the leaf's header if it is damaged, since bbolt frees the pages that it names.
func (f *File) deleteBlock(from *bolt.Bucket, a address) error {
	header := make([]byte, blockOffset)
	if _, err := f.file.ReadAt(header, int64(a.page)*pageSize); err != nil {
		return err
	}
	if !bytes.Equal(header, leafHeader(a)) {
		if _, err := f.file.WriteAt(leafHeader(a), int64(a.page)*pageSize); err != nil {
			return err
		}
	}
	return from.DeleteBucket(a.key())
}
