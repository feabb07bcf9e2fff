package blocks

import (
	"bytes"

	bolt "go.etcd.io/bbolt"
)

// maxDeletes bounds the blocks that one transaction deletes.
const maxDeletes = 8192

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

// dispose takes blocks out of their buckets, and returns those that it kept as spare.
func (f *File) dispose(tx *bolt.Tx, doomed []address) (kept []address, err error) {
	stats := f.db.Stats()
	free := uint64(stats.FreePageN + stats.PendingPageN)
	for _, a := range doomed {
		kind := tx.Bucket([]byte(buckets[a.ref.Kind]))
		free += a.pages()
		if free <= freePageLimit() {
			if err := f.deleteBlock(kind, a); err != nil {
				return nil, err
			}
			continue
		}
		if err := moveToSpare(tx, a); err != nil {
			return nil, err
		}
		kept = append(kept, a)
	}
	return kept, nil
}

func moveToSpare(tx *bolt.Tx, a address) error {
	spare, err := tx.CreateBucketIfNotExists([]byte(spareBucket))
	if err != nil {
		return err
	}
	return tx.Bucket([]byte(buckets[a.ref.Kind])).MoveBucket(a.key(), spare)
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
