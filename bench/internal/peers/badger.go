package peers

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/ristretto/v2/z"
)

// Badger has no compression, conflict detection or metrics, and reads its mapped
// tables directly. Values over 1 KiB go to its log. It sorts the keys in memory
// and loads through its stream writer, which leaves one level.
var Badger = Engine{Name: "Badger", Load: loadBadger, Open: openBadger}

func badgerOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithCompression(options.None).WithBlockCacheSize(0).WithBloomFalsePositive(0).WithValueThreshold(1024)
}

func loadBadger(dir string, c *Corpus) (err error) {
	db, err := badger.Open(badgerOptions(dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	w := db.NewStreamWriter()
	defer w.Cancel()
	if err := w.Prepare(); err != nil {
		return err
	}
	const batchBytes = 4 << 20
	batch := z.NewBuffer(2*batchBytes, "load")
	defer func() { err = errors.Join(err, batch.Release()) }()
	for i, row := range inKeyOrder(c) {
		badger.KVToBuffer(&pb.KV{Key: c.Key(int(row)), Value: c.Record(int(row)), Version: 1}, batch)
		if batch.LenNoPadding() >= batchBytes || i == c.Len()-1 {
			if err := w.Write(batch); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	return w.Flush()
}

type badgerDB struct{ *badger.DB }

func openBadger(dir string, _ *Corpus) (DB, error) {
	db, err := badger.Open(badgerOptions(dir).WithReadOnly(true))
	return badgerDB{db}, err
}

func (db badgerDB) Warm() error {
	return db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if err := it.Item().Value(func(value []byte) error { touch(value); return nil }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (db badgerDB) Read(q Query, out []byte) (n int, err error) {
	copyOut := func(value []byte) error {
		n += copy(out[n:], value)
		return nil
	}
	err = db.View(func(txn *badger.Txn) error {
		for i := range q.Len() {
			item, err := txn.Get(q.Key(i))
			if err != nil {
				return err
			}
			if err := item.Value(copyOut); err != nil {
				return err
			}
		}
		return nil
	})
	return n, err
}
