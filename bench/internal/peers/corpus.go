package peers

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	rowKeyWidth    = 8
	stringKeyWidth = 16
	noiseBytes     = 1 << 20
)

// Shape describes a corpus.
type Shape struct {
	Records          int
	MinSize, MaxSize int
	// StringKeys asks for random hexadecimal keys. Otherwise a key is its row
	// number, big-endian.
	StringKeys bool
	// KeySize, if set, lengthens string keys by a prefix that all share, as paths do.
	KeySize int
}

// Corpus is a set of incompressible records, and one shuffled order of them.
// Its tables lie outside the Go heap, so that they do not change when a
// contestant's garbage is collected.
type Corpus struct {
	Shape
	// Bytes is the size of all records.
	Bytes int

	noise    []byte // every record is a piece of this
	spans    []span
	keys     []byte
	keyWidth int
	shuffled Query
	mapping  []byte
}

type span struct{ start, size uint32 }

// NewCorpus makes the same corpus for the same shape every time.
func NewCorpus(shape Shape) (*Corpus, error) {
	c := &Corpus{Shape: shape, keyWidth: rowKeyWidth, noise: make([]byte, noiseBytes+shape.MaxSize)}
	if shape.StringKeys {
		c.keyWidth = max(stringKeyWidth, shape.KeySize)
	}
	n, source := shape.Records, rand.NewChaCha8([32]byte{})
	_, err := source.Read(c.noise)
	if err != nil {
		return nil, err
	}
	if c.mapping, err = unix.Mmap(-1, 0, n*(8+4+2*c.keyWidth), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
		return nil, err
	}
	rest := c.mapping
	c.spans, c.keys = carve[span](&rest, n), carve[byte](&rest, n*c.keyWidth)
	c.shuffled = Query{width: c.keyWidth, keys: carve[byte](&rest, n*c.keyWidth), rows: carve[uint32](&rest, n)}

	prefix := bytes.Repeat([]byte{'/'}, max(c.keyWidth-stringKeyWidth, 0))
	random, order := rand.New(source), c.shuffled.rows
	for row := range n {
		size := shape.MinSize + random.IntN(shape.MaxSize-shape.MinSize+1)
		c.spans[row] = span{random.Uint32N(noiseBytes), uint32(size)}
		c.Bytes += size
		order[row] = uint32(row)
		if shape.StringKeys {
			hex.Encode(c.Key(row)[copy(c.Key(row), prefix):], binary.BigEndian.AppendUint64(make([]byte, 0, 8), random.Uint64()))
		} else {
			binary.BigEndian.PutUint64(c.Key(row), uint64(row))
		}
	}
	random.Shuffle(n, func(i, j int) { order[i], order[j] = order[j], order[i] })
	for i, row := range order {
		copy(c.shuffled.Key(i), c.Key(int(row)))
	}
	return c, nil
}

func carve[T any](memory *[]byte, n int) []T {
	table := unsafe.Slice((*T)(unsafe.Pointer(&(*memory)[0])), n)
	*memory = (*memory)[n*int(unsafe.Sizeof(table[0])):]
	return table
}

// Close frees the tables.
func (c *Corpus) Close() error { return unix.Munmap(c.mapping) }

// Len returns the number of records.
func (c *Corpus) Len() int { return len(c.spans) }

// Key returns a row's key.
func (c *Corpus) Key(row int) []byte { return c.keys[row*c.keyWidth:][:c.keyWidth] }

// Record returns a row's bytes.
func (c *Corpus) Record(row int) []byte { return c.noise[c.spans[row].start:][:c.spans[row].size] }

// Shuffled returns up to n records of the shuffled order, from a place in it.
func (c *Corpus) Shuffled(from, n int) Query {
	q, to := c.shuffled, min(from+n, c.Len())
	return Query{width: q.width, keys: q.keys[from*q.width : to*q.width], rows: q.rows[from:to]}
}

// Check compares what was read for a query with the corpus.
func (c *Corpus) Check(q Query, got []byte) error {
	var want []byte
	for _, row := range q.rows {
		want = append(want, c.Record(int(row))...)
	}
	if !bytes.Equal(want, got) {
		return errors.New("the records read differ from those stored")
	}
	return nil
}

// Query is a list of records to read.
type Query struct {
	width int
	keys  []byte
	rows  []uint32
}

// Len returns the number of records.
func (q Query) Len() int { return len(q.rows) }

// Key returns the key of the i-th record.
func (q Query) Key(i int) []byte { return q.keys[i*q.width:][:q.width] }
