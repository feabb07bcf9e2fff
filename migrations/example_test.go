package migrations_test

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/samplestore/samplestore/migrations"
)

// memory is a store of one manifest.
type memory struct {
	version  []byte
	manifest []byte
}

func (*memory) CreateBucket(string) {}

func (m *memory) EditManifests(edit func([]byte) ([]byte, error)) (err error) {
	m.manifest, err = edit(m.manifest)
	return err
}

func (m *memory) commit(step migrations.Step, version int) error {
	next := memory{migrations.EncodeVersion(version), m.manifest}
	if err := step(&next); err != nil {
		return err
	}
	*m = next
	return nil
}

func ExampleApply() {
	shout := func(tx migrations.Tx) error {
		return tx.EditManifests(func(body []byte) ([]byte, error) { return bytes.ToUpper(body), nil })
	}
	m := &memory{manifest: []byte("rows")}
	err := migrations.Apply([]migrations.Step{migrations.Steps()[0], shout}, 0, m.commit)
	version, versionErr := migrations.Version(m.version)
	fmt.Println(version, string(m.manifest), errors.Join(err, versionErr))
	// Output: 2 ROWS <nil>
}
