// Package peers stores and reads a corpus of records with other engines, each at
// the settings that make it fastest at the job.
package peers

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Engine is a way to store records.
type Engine struct {
	Name string
	// Load writes the corpus into an empty folder, and returns once it is durable.
	Load func(dir string, c *Corpus) error
	// Settle, if set, does the upkeep that makes a loaded store fastest to read.
	Settle func(dir string, c *Corpus) error
	// Open opens a loaded store for reading.
	Open func(dir string, c *Corpus) (DB, error)
}

// DB is an open store. Read is safe for concurrent use.
type DB interface {
	// Warm brings every record into the engine's cache or memory map.
	Warm() error
	// Read copies the wanted records into out, end to end, and returns their size.
	Read(q Query, out []byte) (int, error)
	Close() error
}

// inKeyOrder returns the corpus's rows, sorted by key.
func inKeyOrder(c *Corpus) []uint32 {
	type entry struct {
		prefix uint64
		row    uint32
	}
	shared := max(c.keyWidth-stringKeyWidth, 0)
	entries := make([]entry, c.Len())
	for row := range entries {
		entries[row] = entry{binary.BigEndian.Uint64(c.Key(row)[shared:]), uint32(row)}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(c.Key(int(a.row))[shared:], c.Key(int(b.row))[shared:])
	})
	rows := make([]uint32, len(entries))
	for i := range entries {
		rows[i] = entries[i].row
	}
	return rows
}
