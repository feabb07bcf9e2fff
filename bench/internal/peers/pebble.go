package peers

import (
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble has no compression and a block cache that holds all the data. It loads
// with no log and no compaction, and flushes at the end. It is read fully
// compacted, through one iterator a batch.
var Pebble = Engine{Name: "Pebble", Load: loadPebble, Settle: settlePebble, Open: openPebble}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

func pebbleOptions(c *Corpus) *pebble.Options {
	o := &pebble.Options{
		FormatMajorVersion:          pebble.FormatNewest,
		CacheSize:                   int64(2*c.Bytes + 512<<20),
		MemTableSize:                16 << 20,
		MemTableStopWritesThreshold: 4,
		DisableWAL:                  true,
		DisableAutomaticCompactions: true,
		L0StopWritesThreshold:       1 << 20,
		Logger:                      quietPebble{pebble.DefaultLogger},
	}
	o.TargetFileSizes[0] = 64 << 20
	o.FlushSplitBytes = 1 << 40
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

func loadPebble(dir string, c *Corpus) (err error) {
	db, err := pebble.Open(dir, pebbleOptions(c))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	batch := db.NewBatch()
	for row := range c.Len() {
		if err := batch.Set(c.Key(row), c.Record(row), nil); err != nil {
			return err
		}
		if batch.Len() >= 512<<10 || row == c.Len()-1 {
			if err := batch.Commit(pebble.NoSync); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	return db.Flush()
}

func settlePebble(dir string, c *Corpus) error {
	db, err := pebble.Open(dir, pebbleOptions(c))
	if err != nil {
		return err
	}
	return errors.Join(db.Compact(context.Background(), []byte{0}, []byte{0xff}, true), db.Close())
}

type pebbleDB struct{ *pebble.DB }

func openPebble(dir string, c *Corpus) (DB, error) {
	o := pebbleOptions(c)
	o.ReadOnly = true
	db, err := pebble.Open(dir, o)
	return pebbleDB{db}, err
}

func (db pebbleDB) Warm() error {
	it, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	for it.First(); it.Valid(); it.Next() {
		touch(it.Value())
	}
	return it.Close()
}

func (db pebbleDB) Read(q Query, out []byte) (n int, err error) {
	it, err := db.NewIter(nil)
	if err != nil {
		return 0, err
	}
	for i := range q.Len() {
		if !it.SeekGE(q.Key(i)) || !slices.Equal(it.Key(), q.Key(i)) {
			return 0, errors.Join(errors.New("pebble: key not found"), it.Close())
		}
		n += copy(out[n:], it.Value())
	}
	return n, it.Close()
}
