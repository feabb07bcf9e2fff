package segments

import (
	"math/big"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Filter copies segments to another file without the records that
// are dead in every list. First Note each list, and then Copy each.
type Filter struct {
	file   *blocks.File
	wanted map[Entry]*big.Int // a bit for each place, or nil for all of them
	copies map[Entry]Entry

	tracer Tracer
	gather ondisk.Gather
	block  []byte
	data   []byte
}

// NewFilter returns a filter of a file's segments.
func NewFilter(file *blocks.File) *Filter {
	return &Filter{file: file, wanted: map[Entry]*big.Int{}, copies: map[Entry]Entry{}}
}

// Note marks the live records of a list. It is fastest on each reservoir's lists in the order in which they were made.
func (f *Filter) Note(l List, held int) error {
	t := &f.tracer
	if err := t.Audit(f.file, l, held); err != nil {
		return err
	}
	// No record of an older segment comes back to life.
	for i := t.fresh; i < len(l.Entries); i++ {
		e := l.Entries[i]
		places, known := f.wanted[e]
		if l.Live[i] == e.Layout.Count || known && places == nil {
			f.wanted[e] = nil
			continue
		}
		if !known {
			places = new(big.Int)
			f.wanted[e] = places
		}
		slots, err := e.readSlots(f.file, t.slots, held)
		if err != nil {
			return err
		}
		for place, slot := range slots {
			if t.table[slot] == locate(t.handles[i], place) {
				places.SetBit(places, place, 1)
			}
		}
	}
	return nil
}

// Copy stages a list's segments that lose records, and returns the list
// with those in their places. It calls done after each, with the size that it had.
func (f *Filter) Copy(stage *blocks.Stage, l List, held int, done func(size int) error) (copied List, err error) {
	copied.Entries, copied.Live = make([]Entry, len(l.Entries)), l.Live
	for i, e := range l.Entries {
		places := f.wanted[e]
		copied.Entries[i] = e
		if places == nil || places.Sign() == 0 {
			continue
		}
		if _, known := f.copies[e]; !known {
			if f.copies[e], err = f.copyWanted(stage, e, places, held); err != nil {
				return List{}, err
			}
			if err := done(int(e.Records.Size + e.Slots.Size)); err != nil {
				return List{}, err
			}
		}
		copied.Entries[i] = f.copies[e]
	}
	return copied, nil
}

func (f *Filter) copyWanted(stage *blocks.Stage, e Entry, places *big.Int, held int) (copied Entry, err error) {
	slots, err := e.readSlots(f.file, f.tracer.slots, held)
	if err != nil {
		return Entry{}, err
	}
	if f.block, err = f.file.Read(f.block, e.Records); err != nil {
		return Entry{}, err
	}
	view, err := ondisk.ViewRecords(f.block, e.Layout)
	if err != nil {
		return Entry{}, err
	}
	f.gather.Reset()
	kept := slots[:0]
	for place, slot := range slots {
		if places.Bit(place) == 1 {
			f.gather.Add(&view, place)
			kept = append(kept, slot)
		}
	}
	size, err := f.gather.Locate()
	if err != nil {
		return Entry{}, err
	}
	f.data = slices.Grow(f.data[:0], size)[:size]
	if err := f.gather.Copy(f.data); err != nil {
		return Entry{}, err
	}
	copied, err = putRecords(stage, len(f.block), len(kept), func(i int) []byte { return f.gather.Data(i, i+1) })
	if err == nil {
		copied.Slots, err = putSlots(stage, kept)
	}
	return copied, err
}

// putRecords stages a block of n records that takes at most size bytes, and returns its entry with no slots.
func putRecords(stage *blocks.Stage, size, n int, record func(i int) []byte) (e Entry, err error) {
	var b ondisk.Builder
	loan := blocks.Buffer(size)
	b.Reset(loan.Data())
	for i := range n {
		b.Append(nil, record(i))
	}
	block := b.Finish(ondisk.KindReservoir)
	e.Layout = ondisk.LayoutOf(block)
	e.Records, err = stage.PutLoan(block, loan)
	return e, err
}
