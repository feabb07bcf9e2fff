package segments

import (
	"math/big"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Sieve copies segments to another file without the records that
// are dead in every list. First Note each list, and then Copy each.
type Sieve struct {
	file   *blocks.File
	wanted map[Entry]*big.Int // a bit for each place, or nil for all of them
	copies map[Entry]Entry

	tracer Tracer
	gather ondisk.Gather
	block  []byte
	data   []byte
}

// NewSieve returns a sieve of a file's segments.
func NewSieve(file *blocks.File) *Sieve {
	return &Sieve{file: file, wanted: map[Entry]*big.Int{}, copies: map[Entry]Entry{}}
}

// Note marks the live records of a list. It is fastest on each reservoir's lists in the order in which they were made.
func (s *Sieve) Note(l List, held int) error {
	t := &s.tracer
	if err := t.Audit(s.file, l, held); err != nil {
		return err
	}
	// No record of an older segment comes back to life.
	for i := t.fresh; i < len(l.Entries); i++ {
		e := l.Entries[i]
		places, known := s.wanted[e]
		if l.Live[i] == e.Layout.Count || known && places == nil {
			s.wanted[e] = nil
			continue
		}
		if !known {
			places = new(big.Int)
			s.wanted[e] = places
		}
		slots, err := e.readSlots(s.file, t.slots, held)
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
func (s *Sieve) Copy(stage *blocks.Stage, l List, held int, done func(size int) error) (copied List, err error) {
	copied.Entries, copied.Live = make([]Entry, len(l.Entries)), l.Live
	for i, e := range l.Entries {
		places := s.wanted[e]
		if copied.Entries[i] = e; places == nil || places.Sign() == 0 {
			continue
		}
		if _, known := s.copies[e]; !known {
			if s.copies[e], err = s.sift(stage, e, places, held); err != nil {
				return List{}, err
			}
			if err := done(int(e.Records.Size + e.Slots.Size)); err != nil {
				return List{}, err
			}
		}
		copied.Entries[i] = s.copies[e]
	}
	return copied, nil
}

func (s *Sieve) sift(stage *blocks.Stage, e Entry, places *big.Int, held int) (sifted Entry, err error) {
	slots, err := e.readSlots(s.file, s.tracer.slots, held)
	if err != nil {
		return Entry{}, err
	}
	if s.block, err = s.file.Read(s.block, e.Records); err != nil {
		return Entry{}, err
	}
	view, err := ondisk.ViewRecords(s.block, e.Layout)
	if err != nil {
		return Entry{}, err
	}
	s.gather.Reset()
	kept := slots[:0]
	for place, slot := range slots {
		if places.Bit(place) == 1 {
			s.gather.Add(&view, place)
			kept = append(kept, slot)
		}
	}
	size, err := s.gather.Locate()
	if err != nil {
		return Entry{}, err
	}
	s.data = slices.Grow(s.data[:0], size)[:size]
	if err := s.gather.Copy(s.data); err != nil {
		return Entry{}, err
	}
	if sifted, err = putRecords(stage, len(s.block), len(kept), func(i int) []byte { return s.gather.Data(i, i+1) }); err == nil {
		sifted.Slots, err = putSlots(stage, kept)
	}
	return sifted, err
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
