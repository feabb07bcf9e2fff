package dataset

import (
	"errors"
	"math"
	"slices"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Manifest is a saved dataset.
type Manifest struct {
	Schema  codec.Schema `msgpack:"schema"`
	Rows    int          `msgpack:"rows"`
	Samples int          `msgpack:"samples"`
	Bytes   int          `msgpack:"bytes"`
	// Fingerprint depends on the rows' contents and order alone, not on how they came to be stored.
	Fingerprint uint64 `msgpack:"fingerprint"`

	Blocks       blocks.Refs   `msgpack:"blocks"`
	BlockRows    column.Column `msgpack:"block_rows"`
	BlockStrides column.Column `msgpack:"block_strides"`
	BlockSalts   column.Column `msgpack:"block_salts"`
	// BlockFingerprints has the fingerprint of the rows up to the end of each block.
	BlockFingerprints column.Column `msgpack:"block_fingerprints"`

	ChunkSize int           `msgpack:"chunk_size"`
	Chunks    column.Column `msgpack:"chunks"`     // rows, samples and bytes of each but the last
	LastChunk [3]int        `msgpack:"last_chunk"` // the same

	Sizes        column.Column `msgpack:"sizes"`
	SampleCounts column.Column `msgpack:"sample_counts"`
	Labels       column.Column `msgpack:"labels"` // stored class ids, -1 for none

	Classes    int         `msgpack:"classes"`
	ClassNames blocks.Refs `msgpack:"class_names"`
	Keys       []keyRun    `msgpack:"keys"` // none if every key is a row number

	// InPlace says that each record holds a locator, and its data lies in one of Files.
	InPlace bool         `msgpack:"in_place,omitempty"`
	Files   []sourceFile `msgpack:"files,omitempty"`
}

// Features implements blocks.Featured.
func (m Manifest) Features() map[string]bool {
	return map[string]bool{"classes": m.Schema.Attrs[ClassesAttr] != ""}
}

func (m *Manifest) columns() []column.Column {
	return []column.Column{m.BlockRows, m.BlockStrides, m.BlockSalts, m.BlockFingerprints, m.Chunks, m.Sizes, m.SampleCounts, m.Labels}
}

// validate refuses a manifest that reads and appends could not trust. It reads no block.
func (m *Manifest) validate() error {
	impossibleRun := func(run keyRun) bool {
		return run.Pages < 1 || run.Pages != len(run.Blocks) || run.Keys < 0 || run.Keys > run.Pages*index.MaxKeysPerPage ||
			run.Homes < 1 || run.Homes > math.MaxInt32
	}
	switch n := len(m.Blocks); {
	case slices.ContainsFunc(m.columns(), func(c column.Column) bool { return c.Len < 0 || c.Len/column.PageLen != len(c.Pages) }):
		return errs.Corruptf("one of its indexes lacks pages")
	case m.BlockRows.Len != n || m.BlockStrides.Len != n || m.BlockSalts.Len != n:
		return errs.Corruptf("it does not have a layout for each of its %d blocks", n)
	case m.Chunks.Len%3 != 0:
		return errs.Corruptf("its list of chunks is cut short")
	case m.Classes < 0 || m.Classes > len(m.ClassNames)*classesPerPage:
		return errs.Corruptf("it claims %d classes in %d pages", m.Classes, len(m.ClassNames))
	case slices.ContainsFunc(m.Keys, impossibleRun):
		return errs.Corruptf("its key index lacks pages")
	case len(m.Files) > 0 && !m.InPlace:
		return errs.Corruptf("it names files, but holds its own data")
	}
	return nil
}

// layouts reads the layout of each record block.
func (m *Manifest) layouts(file *blocks.File) ([]ondisk.Layout, error) {
	var fields [3][]uint32
	for i, c := range []column.Column{m.BlockRows, m.BlockStrides, m.BlockSalts} {
		fields[i] = make([]uint32, len(m.Blocks))
		if err := column.Read(&column.Reader{Column: c, File: file}, fields[i], 0); err != nil {
			return nil, err
		}
	}
	layouts := make([]ondisk.Layout, len(m.Blocks))
	for i := range layouts {
		layouts[i] = ondisk.Layout{Count: fields[0][i], Stride: fields[1][i], Salt: fields[2][i]}
	}
	return layouts, nil
}

// IsInPlace reports whether the dataset with this manifest has its data outside the store. One of a later release counts as not.
func IsInPlace(from blocks.ManifestReader, ref blocks.Ref) (bool, error) {
	var m Manifest
	err := from.Manifest(ref, &m)
	if errors.Is(err, errs.ErrVersion) {
		return false, nil
	}
	return m.InPlace, err
}
