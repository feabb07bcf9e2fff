package dataset

import (
	"slices"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/sampler"
)

// A Source is what a loader reads: a *Dataset, a *Subset or a *Mixture.
type Source interface {
	sampler.Data
	// ReadIndexes fills b with the source's sequences at these indexes, from 0 to Len-1.
	// Only in a whole dataset is that the row, which Batch.Row gives and ReadRows takes.
	ReadIndexes(b *batch.Batch, indexes []int) error

	// datasets returns the datasets that it reads.
	datasets() []*Dataset
	// fingerprint depends on the contents of the rows, and not on names or files.
	fingerprint() (uint64, error)
	// self returns the source without any type of the user's that embeds it.
	self() Source
	// addBlocks notes the blocks that hold the rows from to to-1, which are of one dataset.
	addBlocks(set blockSet, from, to int)
	// warmUp has p preload all the rows, if they fit in memory and reads are waiting for the disk.
	warmUp(p *Preloader)
}

// ReadIndexes is ReadRows, for a dataset as a Source.
func (d *Dataset) ReadIndexes(b *batch.Batch, indexes []int) error { return d.ReadRows(b, indexes) }

func (d *Dataset) datasets() []*Dataset         { return []*Dataset{d} }
func (d *Dataset) fingerprint() (uint64, error) { return d.m.Fingerprint, nil }

func (d *Dataset) addBlocks(set blockSet, from, to int) {
	set.add(d, from, to, func(row int) int { return row })
}

func (d *Dataset) warmUp(p *Preloader) { p.warmUp(d, d) }

func (d *Dataset) self() Source { return d }

// Unwrap returns the dataset, subset or mixture that a source is, or embeds.
func Unwrap(source Source) Source { return source.self() }

// Fingerprint depends on the contents of a source's rows, and not on names or files.
func Fingerprint(source Source) (uint64, error) { return source.fingerprint() }

// Under returns the datasets that a source reads.
func Under(source Source) []*Dataset { return source.datasets() }

// AllIn reports whether a source reads only datasets of this library.
func AllIn(source Source, l *Library) bool {
	return !slices.ContainsFunc(source.datasets(), func(d *Dataset) bool { return d.library != l })
}

// HasSampleCounts reports whether any of a source's datasets has a sequence of more than one sample.
func HasSampleCounts(source Source) bool {
	return slices.ContainsFunc(source.datasets(), func(d *Dataset) bool { return d.m.Samples > d.m.Rows })
}

// HashChunks returns a hash of the sizes of a source's chunks, on which a window order depends.
func HashChunks(source Source) (sum uint64, _ error) {
	chunks, err := source.Chunks()
	for _, chunk := range chunks {
		if chunk.Rows > 0 {
			sum = fold(sum, uint64(chunk.Rows))
		}
	}
	return sum, err
}
