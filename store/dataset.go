package store

import (
	"maps"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
)

// A Sequence is one record of a dataset.
type Sequence struct {
	Key     string // unique in the dataset; "" stands for the row number in decimal
	Data    []byte
	Samples int    // such as its tokens or frames; 0 stands for 1, or for a typed list's length
	Label   string // "" for none
}

// A Schema says how to read the Data of a dataset's sequences. The zero Schema is plain bytes.
//
// With a DType, a NumPy name such as "float32", each Data is little-endian values of one Shape, and
// Format may be left out. The Shape [-1] allows any length, which is then the default sample count.
type Schema struct {
	Format  string            `msgpack:"format" json:"format,omitempty"`
	Columns []string          `msgpack:"columns" json:"columns,omitempty"`
	DType   string            `msgpack:"dtype" json:"dtype,omitempty"`
	Shape   []int             `msgpack:"shape" json:"shape,omitempty"`
	Attrs   map[string]string `msgpack:"attrs" json:"attrs,omitempty"`
}

func (s Schema) clone() Schema {
	return Schema{s.Format, slices.Clone(s.Columns), s.DType, slices.Clone(s.Shape), maps.Clone(s.Attrs)}
}

type datasetManifest struct {
	Schema  Schema `msgpack:"schema"`
	Rows    int    `msgpack:"rows"`
	Samples int    `msgpack:"samples"`
	Bytes   int    `msgpack:"bytes"`
	// Fingerprint depends on the rows' contents and order alone, not on how they came to be stored.
	Fingerprint uint64 `msgpack:"fingerprint"`

	Blocks       blocks.Refs `msgpack:"blocks"`
	BlockRows    column      `msgpack:"block_rows"`
	BlockStrides column      `msgpack:"block_strides"`
	BlockSalts   column      `msgpack:"block_salts"`
	// BlockFingerprints has the fingerprint of the rows up to the end of each block.
	BlockFingerprints column `msgpack:"block_fingerprints"`

	ChunkSize int    `msgpack:"chunk_size"`
	Chunks    column `msgpack:"chunks"`     // rows, samples and bytes of each but the last
	LastChunk [3]int `msgpack:"last_chunk"` // the same

	Sizes        column `msgpack:"sizes"`
	SampleCounts column `msgpack:"sample_counts"`
	Labels       column `msgpack:"labels"` // stored class ids, -1 for none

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
	pin   *pin
	m     datasetManifest

	places  index.Places // of rows in blocks
	blocks  []ondisk.Records
	warmth  blocks.Warmth
	keys    []keyRunReader
	sources *sourceSet // nil unless the dataset is in place

	sizes, sampleCounts, labels columnReader
	classNames                  func() ([]string, error) // by stored id
	classMap                    func() (classMap, error)
	chunks                      func() (chunkIndex, error)
}

// Dataset opens a dataset. It reads no record and no index.
func (s *Store) Dataset(name string) (*Dataset, error) {
	d := &Dataset{name: name, store: s, file: s.file}
	var err error
	if d.pin, err = s.openObject(KindDataset, name, &d.m); err != nil {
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
	d.sizes = columnReader{column: d.m.Sizes, file: d.file}
	d.sampleCounts = columnReader{column: d.m.SampleCounts, file: d.file}
	d.labels = columnReader{column: d.m.Labels, file: d.file}
	d.classNames, d.chunks = sync.OnceValues(d.loadClassNames), sync.OnceValues(d.loadChunks)
	d.classMap = sync.OnceValues(d.loadClassMap)
	d.openKeys()
	return d.openBlocks()
}

func (d *Dataset) about(err error) error { return errs.About(KindDataset, d.name, err) }

func (d *Dataset) openBlocks() error {
	var layout [3][]uint32
	for i, c := range []column{d.m.BlockRows, d.m.BlockStrides, d.m.BlockSalts} {
		layout[i] = make([]uint32, len(d.m.Blocks))
		if err := readColumn(&columnReader{column: c, file: d.file}, layout[i], 0); err != nil {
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
func (d *Dataset) Schema() Schema { return d.m.Schema.withNumbering(numbering{}) }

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
	return d.about(readColumn(&d.sampleCounts, dst, from))
}

// ReadSizes fills dst with the sizes in bytes of the rows that start at from.
func (d *Dataset) ReadSizes(dst []uint32, from int) error {
	return d.about(readColumn(&d.sizes, dst, from))
}

type chunkIndex struct {
	list   []sampler.Chunk
	places index.Places
}

func (d *Dataset) loadChunks() (chunkIndex, error) {
	totals := make([]int, d.m.Chunks.Len)
	if err := readColumn(&columnReader{column: d.m.Chunks, file: d.file}, totals, 0); err != nil {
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
	b := scratchBatches.Get().(*Batch)
	defer b.recycle()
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
