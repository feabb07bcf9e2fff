package store

import (
	"slices"
	"sync"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
)

type datasetManifest struct {
	Schema  Schema `msgpack:"schema"`
	Rows    int    `msgpack:"rows"`
	Samples int    `msgpack:"samples"`
	Bytes   int    `msgpack:"bytes"`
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

// A Dataset reads the sequences that were committed when it was opened. It needs no closing.
type Dataset struct {
	name  string
	store *Store
	file  *blocks.File
	pin   *blocks.Pin
	m     datasetManifest

	places  index.Places // of rows in blocks
	blocks  []ondisk.Records
	warmth  blocks.Warmth
	keys    []keyRunReader
	sources *sourceSet // nil unless the dataset is in place

	sizes, sampleCounts, labels column.Reader
	classNames                  func() ([]string, error) // by stored id
	classMap                    func() (classMap, error)
	chunks                      func() (chunkIndex, error)
}

// Dataset opens a dataset. It reads no record and no index.
func (s *Store) Dataset(name string) (*Dataset, error) {
	d := &Dataset{name: name, store: s, file: s.file}
	var err error
	if d.pin, err = s.keeper.OpenObject(KindDataset, name, &d.m); err != nil {
		return nil, err
	}
	if d.m.InPlace {
		d.sources = s.newSourceSet(d.m.Files)
	}
	if err := d.open(); err != nil {
		return nil, d.about(err)
	}
	return d, nil
}

// open readies a dataset that has its file and manifest.
func (d *Dataset) open() error {
	d.sizes = column.Reader{Column: d.m.Sizes, File: d.file}
	d.sampleCounts = column.Reader{Column: d.m.SampleCounts, File: d.file}
	d.labels = column.Reader{Column: d.m.Labels, File: d.file}
	d.classNames, d.chunks = sync.OnceValues(d.loadClassNames), sync.OnceValues(d.loadChunks)
	d.classMap = sync.OnceValues(d.loadClassMap)
	d.openKeys()
	return d.openBlocks()
}

func (d *Dataset) about(err error) error { return errs.About(KindDataset, d.name, err) }

func (d *Dataset) openBlocks() error {
	var layout [3][]uint32
	for i, c := range []column.Column{d.m.BlockRows, d.m.BlockStrides, d.m.BlockSalts} {
		layout[i] = make([]uint32, len(d.m.Blocks))
		if err := column.Read(&column.Reader{Column: c, File: d.file}, layout[i], 0); err != nil {
			return err
		}
	}
	d.places = index.NewPlaces(layout[0])
	d.blocks = make([]ondisk.Records, len(d.m.Blocks))
	for i, mapped := range d.file.Map(d.m.Blocks...) {
		if mapped == nil {
			continue // reading its rows fails, and the others work
		}
		var err error
		d.blocks[i], err = ondisk.ViewRecords(mapped, ondisk.Layout{Count: layout[0][i], Stride: layout[1][i], Salt: layout[2][i]})
		if err != nil {
			return err
		}
	}
	return nil
}

// Name returns the dataset's name.
func (d *Dataset) Name() string { return d.name }

// Len returns the number of sequences. Their rows are 0 to Len-1.
func (d *Dataset) Len() int { return d.m.Rows }

// Schema returns the schema that the dataset was created with.
func (d *Dataset) Schema() Schema { return withNumbering(d.m.Schema, numbering{}) }

// DatasetStats are a dataset's totals.
type DatasetStats struct {
	Sequences int `json:"sequences"`
	Samples   int `json:"samples"`
	Chunks    int `json:"chunks"`
	Classes   int `json:"classes"`
	Bytes     int `json:"bytes"` // of Data
	ChunkSize int `json:"chunk_size"`
}

// Stats returns the totals, without reading any record.
func (d *Dataset) Stats() DatasetStats {
	chunks := d.m.Chunks.Len/3 + min(d.m.Rows, 1)
	classes := d.m.Classes
	if d.isRenumbered() {
		c, _ := d.classMap() // Classes reports any damage
		classes = max(classes, len(c.Classes))
	}
	return DatasetStats{d.m.Rows, d.m.Samples, chunks, classes, d.m.Bytes, d.m.ChunkSize}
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
		sizes, first = append(sizes, uint32(t[0])), first+t[0]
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
