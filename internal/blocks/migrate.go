package blocks

import (
	"cmp"

	bolt "go.etcd.io/bbolt"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

// migrationSteps is replaced by tests.
var migrationSteps = migrations.Steps()

// migrate takes a loaded file through the steps that follow its version, with a commit for each.
func (f *File) migrate() error {
	return migrations.Apply(migrationSteps, f.version, func(step migrations.Step, version int) error {
		m := &migration{stage: f.Stage(), change: change{root: new(f.Root()), version: version}}
		defer m.stage.Release()
		if err := step(m); err != nil {
			return err
		}
		return m.stage.commit(m.change)
	})
}

// A migration is the migrations.Tx of one step.
type migration struct {
	change
	stage *Stage
}

func (m *migration) CreateBucket(name string) { m.buckets = append(m.buckets, name) }

func (m *migration) EditManifests(edit func(body []byte) ([]byte, error)) error {
	root, err := m.rewrite(*m.root, edit, map[Ref]Ref{})
	if err != nil {
		return err
	}
	m.root = &root
	return m.stage.Flush() // for the step's next edit to read
}

// rewrite returns the name of a block once the manifests under it are edited.
func (m *migration) rewrite(ref Ref, edit func([]byte) ([]byte, error), renamed map[Ref]Ref) (Ref, error) {
	if known, done := renamed[ref]; done || ref.Kind != ondisk.KindManifest {
		return cmp.Or(known, ref), nil
	}
	payload, err := m.stage.f.Payload(ref)
	if err != nil {
		return ref, err
	}
	parts, err := splitManifest(payload)
	if err != nil {
		return ref, err
	}
	for i, child := range parts.list {
		if parts.list[i], err = m.rewrite(child, edit, renamed); err != nil {
			return ref, err
		}
	}
	if parts.body, err = edit(parts.body); err != nil {
		return ref, err
	}
	renamed[ref], err = m.stage.Put(parts.seal())
	return renamed[ref], err
}

// raise stores a higher format version, with the buckets that it needs.
func raise(tx *bolt.Tx, c change) error {
	for _, name := range c.buckets {
		if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
			return err
		}
	}
	return tx.Bucket([]byte(migrations.MetaBucket)).Put([]byte(migrations.FormatKey), migrations.EncodeVersion(c.version))
}
