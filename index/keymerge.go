package index

import (
	"math/bits"
	"slices"
)

const (
	partitions = 256
	maxPiece   = 4096
)

// A KeyBuffer collects keys, 12 bytes each, until they are merged into a run.
// They are partitioned as they come, so that each partition sorts in the cache.
type KeyBuffer struct {
	open  [partitions][]KeySlot
	full  [partitions][][]KeySlot
	count int
}

// Len is the number of keys held.
func (b *KeyBuffer) Len() int { return b.count }

// Add notes the key of a row.
func (b *KeyBuffer) Add(h KeyHash, row int) {
	p := h >> 56
	if n := len(b.open[p]); n == cap(b.open[p]) {
		b.full[p] = append(b.full[p], b.open[p])
		b.open[p] = make([]KeySlot, 0, min(2*n+4, maxPiece))
	}
	b.open[p] = append(b.open[p], newKeySlot(h, row))
	b.count++
}

// A KeySource is a stored run to merge.
type KeySource struct {
	KeyRun
	// Page returns a checked page, which need be valid only until the next call.
	Page func(i int) ([]byte, error)

	next  int
	slots []byte
}

// take appends the source's keys in a partition.
func (s *KeySource) take(dst []KeySlot, partition int) (_ []KeySlot, err error) {
	for {
		for ; len(s.slots) >= keySlotSize; s.slots = s.slots[keySlotSize:] {
			if slot := parseKeySlot(s.slots); int(slot.high>>24) > partition {
				return dst, nil
			} else if slot != (KeySlot{}) {
				dst = append(dst, slot)
			}
		}
		if s.next == s.Pages {
			return dst, nil
		}
		if s.slots, err = s.Page(s.next); err != nil {
			return nil, err
		}
		s.next++
	}
}

// Merge empties the buffer into a new run, together with stored runs, oldest first. It shows inspect, if set,
// every key, in batches sorted by hash and then row, and gives emit each page. Neither may keep its argument.
func (b *KeyBuffer) Merge(sources []KeySource, inspect func([]KeySlot) error, emit func(page []byte) error) (KeyRun, error) {
	total := b.count
	for _, s := range sources {
		total += s.Keys
	}
	w := pageWriter{run: planKeyRun(total), emit: emit}
	var mixed []KeySlot
	var sorter slotSorter
	var err error
	for p := range partitions {
		mixed = mixed[:0]
		for i := range sources {
			if mixed, err = sources[i].take(mixed, p); err != nil {
				return KeyRun{}, err
			}
		}
		for _, piece := range append(b.full[p], b.open[p]) {
			mixed = append(mixed, piece...)
		}
		b.full[p], b.open[p] = nil, nil
		sorted := sorter.sort(mixed)
		if inspect != nil {
			if err := inspect(sorted); err != nil {
				return KeyRun{}, err
			}
		}
		if err := w.write(sorted); err != nil {
			return KeyRun{}, err
		}
	}
	b.count = 0
	return w.run, w.turnTo(w.run.Pages)
}

type slotSorter struct {
	starts []uint32
	sorted []KeySlot
}

// sort is stable, and linear because hashes are uniform: it deals the
// slots into as many cells, and then mends the little disorder that is left.
func (s *slotSorter) sort(slots []KeySlot) []KeySlot {
	cell := func(slot KeySlot) uint64 {
		c, _ := bits.Mul64(uint64(slot.Hash())<<8, uint64(len(slots)))
		return c
	}
	starts := slices.Grow(s.starts[:0], len(slots)+1)[:len(slots)+1]
	sorted := slices.Grow(s.sorted[:0], len(slots))[:len(slots)]
	s.starts, s.sorted = starts, sorted
	clear(starts)
	for _, slot := range slots {
		starts[cell(slot)+1]++
	}
	for i := range slots {
		starts[i+1] += starts[i]
	}
	for _, slot := range slots {
		c := cell(slot)
		sorted[starts[c]] = slot
		starts[c]++
	}
	for i := 1; i < len(sorted); i++ {
		for j := i; j > 0 && sorted[j-1].Hash() > sorted[j].Hash(); j-- {
			sorted[j-1], sorted[j] = sorted[j], sorted[j-1]
		}
	}
	return sorted
}

type pageWriter struct {
	run    KeyRun
	emit   func([]byte) error
	number int
	page   []byte // at least run.Homes slots, zero from used on
	used   int
}

func (w *pageWriter) write(sorted []KeySlot) error {
	for _, s := range sorted {
		page, home := w.run.Home(s.Hash())
		if page != w.number || w.page == nil {
			if err := w.turnTo(page); err != nil {
				return err
			}
		}
		at := max(home, w.used)
		w.used = at + keySlotSize
		if w.used > len(w.page) {
			w.page = append(w.page, make([]byte, keySlotSize)...)
		}
		slot := w.page[at:w.used]
		le.PutUint32(slot, s.low)
		le.PutUint32(slot[4:], s.high)
		le.PutUint32(slot[8:], s.row)
	}
	return nil
}

// turnTo emits the pages before this one.
func (w *pageWriter) turnTo(page int) error {
	size := w.run.Homes * keySlotSize
	if w.page == nil {
		w.page = make([]byte, size)
	}
	for ; w.number < page; w.number++ {
		if err := w.emit(w.page); err != nil {
			return err
		}
		w.page, w.used = w.page[:size], 0
		clear(w.page)
	}
	return nil
}
