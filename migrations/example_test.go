package migrations_test

import (
	"errors"
	"fmt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/migrations"
)

// memory is a store in a map, whose transactions cannot fail.
type memory map[string][]byte

func (m memory) CreateBucket(string) error { return nil }

func (m memory) Put(bucket, key string, value []byte) error {
	m[bucket+"/"+key] = value
	return nil
}

func ExampleApply() {
	m := memory{}
	err := migrations.Apply(0, func(step func(migrations.Tx) error) error { return step(m) })
	version, versionErr := migrations.Version(m[migrations.MetaBucket+"/"+migrations.FormatKey])
	fmt.Println(version == migrations.Current, errors.Join(err, versionErr))

	_, err = migrations.Version([]byte("not a version"))
	fmt.Println(errors.Is(err, errs.ErrCorrupt))
	// Output:
	// true <nil>
	// true
}
