// Package dataset stores append-only lists of sequences, and reads them whole, in subsets and in mixtures.
package dataset

import (
	"math"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// A Dataset reads the sequences that were committed when it was opened. It needs no closing.
type Dataset struct {
	name    string
	library *Library
	file    *blocks.File
	pin     *blocks.Pin
	m       Manifest

	places    index.Places // of rows in blocks
	blocks    []ondisk.Records
	residency blocks.Residency
	keys      []keyRunReader
	sources   *sourceSet // nil unless the dataset is in place

	sizes, sampleCounts, labels column.Reader
	classNames                  func() ([]string, error) // by stored id
	classMap                    func() (classMap, error)
	chunks                      func() (chunkIndex, error)
}

// openManifest validates a manifest, and returns its dataset with no name. In place, it gives locators for data.
func openManifest(file *blocks.File, m Manifest) (*Dataset, error) {
	if err := m.validate(); err != nil {
		return nil, err
	}
	layouts, err := m.layouts(file)
	if err != nil {
		return nil, err
	}
	return withLayouts(file, m, layouts)
}

func withLayouts(file *blocks.File, m Manifest, layouts []ondisk.Layout) (*Dataset, error) {
	d := &Dataset{
		file: file, m: m,
		blocks:       make([]ondisk.Records, len(layouts)),
		sizes:        column.Reader{Column: m.Sizes, File: file},
		sampleCounts: column.Reader{Column: m.SampleCounts, File: file},
		labels:       column.Reader{Column: m.Labels, File: file},
	}
	counts := make([]uint32, len(layouts))
	for i, mapped := range file.Map(m.Blocks...) {
		counts[i] = layouts[i].Count
		if counts[i] == 0 {
			return nil, errs.Corruptf("its block %d has no rows", i)
		}
		if mapped == nil {
			continue // reading its rows fails, and the others work
		}
		var err error
		if d.blocks[i], err = ondisk.ViewRecords(mapped, layouts[i]); err != nil {
			return nil, err
		}
	}
	d.places = index.NewPlaces(counts)
	if d.places.Rows() != m.Rows {
		return nil, errs.Corruptf("its blocks have %d rows, not %d", d.places.Rows(), m.Rows)
	}
	d.classNames = sync.OnceValues(func() ([]string, error) { return d.m.loadClassNames(file) })
	d.classMap = sync.OnceValues(func() (classMap, error) { return d.m.loadClassMap(d.classNames) })
	d.chunks = sync.OnceValues(d.loadChunks)
	d.openKeys()
	return d, nil
}

func (d *Dataset) about(err error) error { return errs.About(state.KindDataset, d.name, err) }

// Name returns the dataset's name.
func (d *Dataset) Name() string { return d.name }

// Len returns the number of sequences. Their rows are 0 to Len-1.
func (d *Dataset) Len() int { return d.m.Rows }

// Schema returns the schema that the dataset was created with.
func (d *Dataset) Schema() codec.Schema { return withNumbering(d.m.Schema, numbering{}) }

// Stats are a dataset's totals.
type Stats struct {
	Sequences int `json:"sequences"`
	Samples   int `json:"samples"`
	Chunks    int `json:"chunks"`
	Classes   int `json:"classes"`
	Bytes     int `json:"bytes"` // of Data
	ChunkSize int `json:"chunk_size"`
}

// Stats returns the totals, without reading any record.
func (d *Dataset) Stats() Stats {
	chunks := d.m.Chunks.Len/3 + min(d.m.Rows, 1)
	classes := d.m.Classes
	if d.isRenumbered() {
		c, _ := d.classMap() // Classes reports any damage
		classes = max(classes, len(c.Classes))
	}
	return Stats{d.m.Rows, d.m.Samples, chunks, classes, d.m.Bytes, d.m.ChunkSize}
}

// ReadSamples fills dst with the sample counts of the rows that start at from.
func (d *Dataset) ReadSamples(dst []uint32, from int) error {
	return d.about(column.Read(&d.sampleCounts, dst, from))
}

// ReadSizes fills dst with the sizes in bytes of the rows that start at from.
func (d *Dataset) ReadSizes(dst []uint32, from int) error {
	return d.about(column.Read(&d.sizes, dst, from))
}

type chunkIndex struct {
	list   []sampler.Chunk
	places index.Places
}

func (d *Dataset) loadChunks() (chunkIndex, error) {
	totals := make([]int, d.m.Chunks.Len)
	if err := column.Read(&column.Reader{Column: d.m.Chunks, File: d.file}, totals, 0); err != nil {
		return chunkIndex{}, d.about(err)
	}
	if d.m.Rows > 0 {
		totals = append(totals, d.m.LastChunk[:]...)
	}
	var c chunkIndex
	var sizes []uint32
	first := 0
	for t := range slices.Chunk(totals, 3) {
		c.list = append(c.list, sampler.Chunk{First: first, Rows: t[0], Samples: t[1], Bytes: t[2]})
		sizes = append(sizes, uint32(t[0]))
		first += t[0]
	}
	impossible := func(chunk sampler.Chunk) bool { return chunk.Rows < 1 || chunk.Rows > math.MaxUint32 }
	if first != d.m.Rows || slices.ContainsFunc(c.list, impossible) {
		return chunkIndex{}, d.about(errs.Corruptf("its chunks are not those of its records"))
	}
	c.places = index.NewPlaces(sizes)
	return c, nil
}

// Chunks returns the chunks in row order. The sequence at place p of chunk c has row c.First+p.
func (d *Dataset) Chunks() ([]sampler.Chunk, error) {
	c, err := d.chunks()
	return slices.Clone(c.list), err
}

// A Location says where in a dataset a sequence is.
type Location struct{ Row, Chunk, Place int }

// Find locates the sequence with a key.
func (d *Dataset) Find(key string) (Location, error) {
	b := batch.Borrow()
	defer batch.Return(b)
	if err := d.ReadKeys(b, []string{key}); err != nil {
		return Location{}, err
	}
	c, err := d.chunks()
	if err != nil {
		return Location{}, err
	}
	chunk, place := c.places.Find(b.Row(0))
	return Location{b.Row(0), chunk, place}, nil
}
