package blocks

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

const rootKey = "root"

// A survey is what one commit holds: the root, and the address of every block.
type survey struct {
	txid      uint64
	version   int
	root      Ref
	nextID    uint64    // 0 if the root pointer is lost
	addresses []address // by ascending id within each kind
	spare     []address // which only a whole walk lists
}

// putRoot writes the root pointer. Every transaction does, so
// that a damaged branch which leads to an old copy of it is found out.
func putRoot(tx *bolt.Tx, root Ref, nextID uint64) error {
	payload := le.AppendUint64(le.AppendUint64(appendRef(nil, root), nextID), uint64(tx.ID()))
	return tx.Bucket([]byte(migrations.MetaBucket)).Put([]byte(rootKey), ondisk.Wrap(ondisk.KindRoot, payload))
}

// surveyFile walks the newest commit of a file that nobody is writing. It reads no block.
// With whole, it also accounts for every page, as is needed before bbolt may write.
func surveyFile(file source, whole bool) (*survey, error) {
	m, err := readMeta(file)
	if err != nil {
		return nil, err
	}
	s := new(survey)
	return s, s.walk(newWalker(file, m), whole)
}

func (s *survey) walk(w *walker, whole bool) error {
	s.txid = w.meta.txid
	top := map[string][]byte{}
	err := w.bucket(le.AppendUint64(le.AppendUint64(nil, w.meta.root), 0), func(name, header []byte, isBucket bool) error {
		if !isBucket {
			return corrupt("top-level entry %q is not a bucket", name)
		}
		top[string(name)] = header
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.readMetaBucket(w, top[migrations.MetaBucket]); errors.Is(err, errs.ErrVersion) || w.excuse(err) != nil {
		return err
	}
	older := s.version < migrations.Current && !w.lenient
	for _, kind := range slices.Sorted(maps.Keys(buckets)) {
		if older && top[buckets[kind]] == nil {
			continue // a step will make it
		}
		err := s.readBlockBucket(w, top[buckets[kind]], whole, func(a address) bool {
			if a.ref.Kind == kind {
				s.addresses = append(s.addresses, a)
			}
			return a.ref.Kind == kind
		})
		if w.excuse(err) != nil {
			return fmt.Errorf("bucket %s: %w", buckets[kind], err)
		}
	}
	if !whole {
		return nil
	}
	if header := top[spareBucket]; header != nil {
		if err := s.readBlockBucket(w, header, whole, func(a address) bool { s.spare = append(s.spare, a); return true }); err != nil {
			return fmt.Errorf("bucket %s: %w", spareBucket, err)
		}
	}
	return w.freelist()
}

func (s *survey) readMetaBucket(w *walker, header []byte) error {
	values := map[string][]byte{}
	if header != nil {
		err := w.bucket(header, func(key, value []byte, isBucket bool) error {
			if !isBucket {
				values[string(key)] = value
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	format, ok := values[migrations.FormatKey]
	if !ok {
		return notStore("it is a bbolt file of another program")
	}
	var err error
	if s.version, err = migrations.Version(format); err != nil {
		return err
	}
	root, err := ondisk.Open(ondisk.KindRoot, values[rootKey])
	if err != nil {
		return fmt.Errorf("root pointer: %w", err)
	}
	if len(root) != refSize+16 {
		return corrupt("root pointer of %d bytes", len(root))
	}
	if txid := le.Uint64(root[refSize+8:]); txid < s.txid {
		return corrupt("the root pointer is of transaction %d, not %d", txid, s.txid)
	}
	s.root, s.nextID = parseRef(root), le.Uint64(root[refSize:])
	return nil
}

// readBlockBucket offers each block of a bucket to take, which reports whether it belongs there.
func (s *survey) readBlockBucket(w *walker, header []byte, whole bool, take func(address) bool) error {
	return w.bucket(header, func(key, value []byte, isBucket bool) error {
		if len(key) != keySize || len(value) != bucketSize || !isBucket {
			return corrupt("entry %x is not a block", key)
		}
		a := addressOf(key, le.Uint64(value))
		if a.ref.Size < ondisk.HeaderSize || a.id >= s.nextID && !w.lenient || !w.inRange(a.page, a.pages()) || !take(a) {
			return corrupt("entry %x is out of range", key)
		}
		if whole {
			return w.claim(a.page, a.pages())
		}
		return nil
	})
}
