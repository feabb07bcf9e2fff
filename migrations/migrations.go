// Package migrations holds the store's format versions and the steps between them.
// An empty bbolt file is at version 0, and creating a store is the first step.
//
// Every release reads every older format as it is. A step is only for what a writer needs.
package migrations

import (
	"encoding/binary"
	"fmt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// The format versions.
const (
	// Current is that of a new store. A writer takes an older one there.
	Current = 1
	// Featured is format 1 with manifests that list features. A file
	// has it from the transaction that writes the first such manifest.
	Featured = 2
	// Newest is the last that this release reads.
	Newest = Featured
)

// The place of the format version, which no later format may move.
const (
	MetaBucket = "meta"
	FormatKey  = "format"
)

// Tx is what a step can do to a store. All of it commits together.
type Tx interface {
	// CreateBucket adds a top-level bucket, unless it is there.
	CreateBucket(name string)
	// EditManifests replaces the msgpack body of each manifest under the root by what edit returns.
	// A manifest keeps its list of blocks, in which those that changed have their new names.
	EditManifests(edit func(body []byte) ([]byte, error)) error
}

// A Step takes a store from one version to the next.
type Step func(Tx) error

// Steps returns the steps up to Current. Step v starts from version v.
// A file reaches Featured without a step, so the next must start from there, after one that does nothing.
func Steps() []Step { return []Step{createBuckets} }

func createBuckets(tx Tx) error {
	for _, name := range []string{MetaBucket, "sequences", "indexes", "arrays", "reservoirs", "checkpoints", "manifests"} {
		tx.CreateBucket(name)
	}
	return nil
}

// Apply takes a store through the steps that follow its version. Commit must run a step and store the
// version in one transaction. After an interruption, Apply then carries on from the stored version.
func Apply(steps []Step, from int, commit func(step Step, version int) error) error {
	for version := from + 1; version <= len(steps); version++ {
		if err := commit(steps[version-1], version); err != nil {
			return fmt.Errorf("migrating to format %d: %w", version, err)
		}
	}
	return nil
}

// EncodeVersion returns the value to store under FormatKey.
func EncodeVersion(version int) []byte {
	return ondisk.Wrap(ondisk.KindFormat, binary.LittleEndian.AppendUint32(nil, uint32(version)))
}

// Version decodes the value stored under FormatKey. A version above Newest is store.ErrVersion.
func Version(value []byte) (int, error) {
	payload, err := ondisk.Open(ondisk.KindFormat, value)
	if err != nil {
		return 0, fmt.Errorf("format version: %w", err)
	}
	if len(payload) != 4 {
		return 0, fmt.Errorf("format version of %d bytes: %w", len(payload), errs.ErrCorrupt)
	}
	version := int(binary.LittleEndian.Uint32(payload))
	if version > Newest {
		return version, fmt.Errorf("the store has format %d, and this release reads up to %d; upgrade samplestore: %w",
			version, Newest, errs.ErrVersion)
	}
	return version, nil
}
