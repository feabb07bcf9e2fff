package peers

import (
	"errors"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
)

// Bolt is bbolt with a key a record. It sorts the keys in memory and fills its
// pages, since unsorted inserts rewrite most of the tree at each commit. It
// syncs once, at the end.
var Bolt = Engine{Name: "bbolt", Load: loadBolt, Open: openBolt}

var boltBucket = []byte("records")

func loadBolt(dir string, c *Corpus) error {
	db, err := bbolt.Open(filepath.Join(dir, "bolt"), 0o644, &bbolt.Options{
		NoSync: true, NoGrowSync: true, InitialMmapSize: 4*c.Bytes + 1<<30,
	})
	if err != nil {
		return err
	}
	defer db.Close()
	for rows := range slices.Chunk(inKeyOrder(c), 4096) {
		err := db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(boltBucket)
			if err != nil {
				return err
			}
			bucket.FillPercent = 1
			for _, row := range rows {
				if err := bucket.Put(c.Key(int(row)), c.Record(int(row))); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return db.Sync()
}

type boltDB struct{ *bbolt.DB }

func openBolt(dir string, _ *Corpus) (DB, error) {
	db, err := bbolt.Open(filepath.Join(dir, "bolt"), 0o644, &bbolt.Options{ReadOnly: true})
	return boltDB{db}, err
}

func (db boltDB) Warm() error {
	return db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(boltBucket).ForEach(func(_, value []byte) error {
			touch(value)
			return nil
		})
	})
}

func (db boltDB) Read(q Query, out []byte) (n int, err error) {
	err = db.View(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(boltBucket).Cursor() // Get would allocate one for each key
		for i := range q.Len() {
			key, value := cursor.Seek(q.Key(i))
			if !slices.Equal(key, q.Key(i)) {
				return errors.New("bbolt: key not found")
			}
			n += copy(out[n:], value)
		}
		return nil
	})
	return n, err
}
