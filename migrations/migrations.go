// Package migrations holds the store's format versions and the steps between them.
// An empty bbolt file is at version 0, and creating a store is the first step.
package migrations

import (
	"encoding/binary"
	"fmt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// Current is the format version that this release reads and writes.
const Current = 1

// The place of the format version, which no later format may move.
const (
	MetaBucket = "meta"
	FormatKey  = "format"
)

// Tx is the part of a write transaction that a step can use.
type Tx interface {
	CreateBucket(name string) error // unless it is there
	Put(bucket, key string, value []byte) error
}

// Update runs a function in a transaction, which it commits if the function succeeds.
type Update func(func(Tx) error) error

// A step takes a store from one version to the next, in one transaction.
type step func(Tx) error

// steps[v] takes a store from version v to v+1.
var steps = [Current]step{createBuckets}

func createBuckets(tx Tx) error {
	for _, name := range []string{MetaBucket, "sequences", "indexes", "arrays", "reservoirs", "checkpoints", "manifests"} {
		if err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return nil
}

// Version decodes the value stored under FormatKey. A version above Current is ErrVersion.
func Version(value []byte) (int, error) {
	payload, err := ondisk.Open(ondisk.KindFormat, value)
	if err != nil {
		return 0, fmt.Errorf("format version: %w", err)
	}
	if len(payload) != 4 {
		return 0, fmt.Errorf("format version of %d bytes: %w", len(payload), errs.ErrCorrupt)
	}
	version := int(binary.LittleEndian.Uint32(payload))
	if version > Current {
		return version, fmt.Errorf("the store has format %d, and this release reads up to %d; upgrade samplestore: %w",
			version, Current, errs.ErrVersion)
	}
	return version, nil
}

// Apply takes a store from a version to Current. Each step commits together with its
// version number, so after an interruption Apply carries on from the stored version.
func Apply(from int, update Update) error { return apply(steps[:], from, update) }

func apply(steps []step, from int, update Update) error {
	for version := from; version < len(steps); version++ {
		err := update(func(tx Tx) error {
			if err := steps[version](tx); err != nil {
				return err
			}
			number := binary.LittleEndian.AppendUint32(nil, uint32(version+1))
			return tx.Put(MetaBucket, FormatKey, ondisk.Wrap(ondisk.KindFormat, number))
		})
		if err != nil {
			return fmt.Errorf("migrating to format %d: %w", version+1, err)
		}
	}
	return nil
}
