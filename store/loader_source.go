package store

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/sampler"
)

// A Source is what a loader reads: a *Dataset, a *Subset or a *Mixture.
type Source interface {
	sampler.Data
	// ReadIndexes fills b with the source's sequences at these indexes, from 0 to Len-1.
	// Only in a whole dataset is that the row, which Batch.Row gives and ReadRows takes.
	ReadIndexes(b *Batch, indexes []int) error

	// datasets returns the datasets that it reads.
	datasets() []*Dataset
	// fingerprint depends on the contents of the rows, and not on names or files.
	fingerprint() (uint64, error)
	// recipe stages what is needed to make the source again.
	recipe(stage *blocks.Stage) (sourceRecipe, error)
	// addBlocks notes the blocks that hold the rows from to to-1, which are of one dataset.
	addBlocks(set blockSet, from, to int)
	// warmUp has p preload all the rows, if they fit in memory and reads are waiting for the disk.
	warmUp(p *preloader)
}

// ReadIndexes is ReadRows, for a dataset as a Source.
func (d *Dataset) ReadIndexes(b *Batch, indexes []int) error { return d.ReadRows(b, indexes) }

func (d *Dataset) datasets() []*Dataset         { return []*Dataset{d} }
func (d *Dataset) fingerprint() (uint64, error) { return d.m.Fingerprint, nil }

func (d *Dataset) recipe(*blocks.Stage) (sourceRecipe, error) {
	return sourceRecipe{Dataset: d.name, Rows: d.m.Rows}, nil
}

func (d *Dataset) addBlocks(set blockSet, from, to int) {
	set.add(d, from, to, func(row int) int { return row })
}

func (d *Dataset) warmUp(p *preloader) { p.warmUp(d, d) }
