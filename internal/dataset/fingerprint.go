package dataset

import (
	"cmp"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// fold extends a fingerprint. It is one-to-one in each argument, so no difference is forgotten.
func fold(sum, value uint64) uint64 {
	return bits.RotateLeft64((sum^value)*0x9e3779b97f4a7c15, 29) + 1
}

// foldRow extends a dataset's fingerprint by a row: its record's digest, the size of its data, and its label's hash.
func foldRow(sum uint64, check, size uint32, label uint64) uint64 {
	return fold(sum, (uint64(check)<<32|uint64(size))^label)
}

func hashLabel(label string) uint64 {
	if label == "" {
		return 0
	}
	return xxh3.HashString(label)
}

// fingerprintOfFirst returns the fingerprint that a dataset of only these first rows would have. It reads at most one block.
func (d *Dataset) fingerprintOfFirst(rows int) (uint64, error) {
	if rows == d.m.Rows {
		return d.m.Fingerprint, nil
	}
	block, place := d.places.Find(rows)
	var before [1]uint64
	if block > 0 {
		if err := column.Read(&column.Reader{Column: d.m.BlockFingerprints, File: d.file}, before[:], block-1); err != nil {
			return 0, d.about(err)
		}
	}
	names, err := d.classNames()
	if err != nil {
		return 0, d.about(err)
	}
	var b batch.Batch
	defer b.Release()
	checks, sizes := make([]uint32, d.blocks[block].Len()), make([]uint32, d.blocks[block].Len())
	c := batch.Start(&b, d.pin, names, batch.Span(nil, rows-place, rows))
	err = d.file.Guard(func() error {
		err := d.gather(c)
		if err == nil {
			_, err = d.describe(&d.blocks[block], checks, sizes)
		}
		return err
	})
	if err != nil {
		return 0, d.about(err)
	}
	sum := before[0]
	for i := range place {
		sum = foldRow(sum, checks[i], sizes[i], hashLabel(b.Label(i)))
	}
	return sum, nil
}

// Continues reports whether the dataset now, whose blocks are in file, starts with the rows of the dataset earlier.
// The zero Ref stands for one with no rows.
func Continues(from blocks.ManifestReader, file *blocks.File, name string, earlier, now blocks.Ref) (bool, error) {
	var was, m Manifest
	if err := cmp.Or(from.Manifest(earlier, &was), from.Manifest(now, &m)); err != nil || m.Rows < was.Rows {
		return false, err
	}
	d, err := openManifest(file, m)
	if err != nil {
		return false, errs.About(state.KindDataset, name, err)
	}
	d.name = name
	sum, err := d.fingerprintOfFirst(max(was.Rows, 0))
	return sum == was.Fingerprint, err
}

// describe checks a block's records. It gives the digest and the size of the data that each has, or in
// place stands for, and reports whether any has meta bytes. The caller is inside Guard.
func (d *Dataset) describe(block *ondisk.Records, checks, sizes []uint32) (anyMeta bool, err error) {
	anyMeta, err = block.Check(checks, sizes)
	for i := 0; d.m.InPlace && err == nil && i < block.Len(); i++ {
		_, data := block.Unchecked(i)
		l := parseLocator(data)
		checks[i], sizes[i] = l.sum, uint32(l.size)
	}
	return anyMeta, err
}
