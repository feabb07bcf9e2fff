package blocks

import (
	bolt "go.etcd.io/bbolt"

	"github.com/samplestore/samplestore/migrations"
)

// migrate takes the file from the surveyed version to the current one, a transaction for each step.
func (f *File) migrate(s *survey) error {
	err := migrations.Apply(s.version, func(step func(migrations.Tx) error) error {
		return f.db.Update(func(tx *bolt.Tx) error {
			if err := step(migrationTx{tx}); err != nil {
				return err
			}
			return putRoot(tx, s.root, s.nextID)
		})
	})
	if err != nil {
		return err
	}
	return f.mirror()
}

type migrationTx struct{ tx *bolt.Tx }

func (m migrationTx) CreateBucket(name string) error {
	_, err := m.tx.CreateBucketIfNotExists([]byte(name))
	return err
}

func (m migrationTx) Put(bucket, key string, value []byte) error {
	return m.tx.Bucket([]byte(bucket)).Put([]byte(key), value)
}
