package index

import (
	"iter"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// The key index holds hashes, not keys: a candidate row is confirmed by the key in its record.
// It is a few runs, each a hash table cut into pages. A page is sorted by hash with gaps, and
// each entry is at or just after its home slot, so a lookup is one cache miss.
const (
	keySlotSize = 12
	// MaxKeysPerPage bounds the mean number of keys in the pages of a run.
	MaxKeysPerPage = 17_000
	// MaxRows is the most rows that the key index can name.
	MaxRows = 1<<40 - 1
)

// A KeyHash is the top 56 bits of a key's hash.
type KeyHash uint64

// HashKey hashes a key.
func HashKey(key string) KeyHash { return KeyHash(xxh3.HashString(key) &^ 0xff) }

// A KeySlot pairs a hash with a row, in 12 bytes. The zero KeySlot is a gap.
type KeySlot struct{ low, high, row uint32 }

func newKeySlot(h KeyHash, row int) KeySlot {
	return KeySlot{uint32(h) | uint32((row+1)>>32), uint32(h >> 32), uint32(row + 1)}
}

func parseKeySlot(b []byte) KeySlot { return KeySlot{le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:])} }

// Hash returns the key's hash.
func (s KeySlot) Hash() KeyHash { return KeyHash(s.high)<<32 | KeyHash(s.low&^0xff) }

// Row returns the key's row, or -1 for a gap.
func (s KeySlot) Row() int { return (int(s.low&0xff)<<32 | int(s.row)) - 1 }

// A KeyRun is the shape of one hash table.
type KeyRun struct {
	Keys  int `msgpack:"keys"`
	Pages int `msgpack:"pages"`
	Homes int `msgpack:"homes"` // slots in a page, before any overflow
}

// planKeyRun sizes a run to be four fifths full.
func planKeyRun(keys int) KeyRun {
	pages := max(1, (keys+MaxKeysPerPage-1)/MaxKeysPerPage)
	return KeyRun{keys, pages, keys*5/4/pages + 1}
}

// Home returns the page of a hash, and the byte offset there at which its search starts.
func (r KeyRun) Home(h KeyHash) (page, offset int) {
	p, rest := bits.Mul64(uint64(h), uint64(r.Pages))
	slot, _ := bits.Mul64(rest, uint64(r.Homes))
	return int(p), int(slot) * keySlotSize
}

// Probe returns the first row with hash h in slots, a page from Home's offset on, and
// the slots in which to look for another. The row is -1 if there is none.
func Probe(slots []byte, h KeyHash) (row int, rest []byte) {
	for ; len(slots) >= keySlotSize; slots = slots[keySlotSize:] {
		switch s := parseKeySlot(slots); {
		case s.Hash() == h:
			return s.Row(), slots[keySlotSize:]
		case s.Hash() > h || s == KeySlot{}:
			return -1, nil
		}
	}
	return -1, nil
}

// KeysOf yields the row and hash of each key in a checked page.
func KeysOf(page []byte) iter.Seq2[int, KeyHash] {
	return func(yield func(int, KeyHash) bool) {
		for ; len(page) >= keySlotSize; page = page[keySlotSize:] {
			if s := parseKeySlot(page); s.Row() >= 0 && !yield(s.Row(), s.Hash()) {
				return
			}
		}
	}
}
