// Package array stores immutable lists of integers, and the bins of floats, in compressed pages.
package array

import (
	"iter"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A Manifest is a saved array.
type Manifest struct {
	Values column.Column `msgpack:"values"` // the last page is a block too
	Form   intarray.Form `msgpack:"form"`
	Min    uint64        `msgpack:"min"` // with Max, an int64 if Signed is set
	Max    uint64        `msgpack:"max"`
	Signed bool          `msgpack:"signed"`

	MaxBins int            `msgpack:"max_bins"` // 0 unless binned
	Edges   intarray.Edges `msgpack:"edges"`
}

// An Array is a stored, immutable array of integers, which may be larger than memory.
// It is safe for concurrent use, and needs no closing.
//
// A read checks the whole page of 65,536 values that it touches. Pages that are read a second
// time stay in memory, compressed, up to 256 MiB for each Array.
type Array struct {
	name   string
	pin    *blocks.Pin
	m      Manifest
	values column.Reader

	slots    []pageSlot
	lastRead atomic.Int64 // a page's number, or -1
	room     atomic.Int64 // bytes of pages that may still be kept
}

const keptPageBytes = 256 << 20

type pageSlot struct {
	read atomic.Bool
	kept atomic.Pointer[intarray.Array]
}

// Open is store.Store.Array.
func Open(keeper *state.Keeper, name string) (*Array, error) {
	a := &Array{name: name}
	var err error
	if a.pin, err = keeper.OpenObject(state.KindArray, name, &a.m); err != nil {
		return nil, err
	}
	a.values = column.Reader{Column: a.m.Values, File: keeper.File}
	if n := len(a.m.Values.Pages); a.Len() < 0 || n != (a.Len()+column.PageLen-1)/column.PageLen {
		return nil, a.about(errs.Corruptf("it claims %d values in %d pages", a.Len(), n))
	}
	a.slots = make([]pageSlot, len(a.m.Values.Pages))
	a.lastRead.Store(-1)
	a.room.Store(keptPageBytes)
	return a, nil
}

// OpenBinned is store.Store.BinnedArray.
func OpenBinned(keeper *state.Keeper, name string, maxBins int) (*Array, error) {
	a, err := Open(keeper, name)
	switch {
	case err != nil:
		return nil, err
	case a.m.MaxBins == 0:
		return nil, errs.Mismatchf("array %q is not binned; store the column again with %d bins", name, maxBins)
	case a.m.MaxBins != maxBins:
		return nil, errs.Mismatchf("array %q was stored with %d bins, not %d; store the column again to change that", name, a.m.MaxBins, maxBins)
	}
	return a, nil
}

func (a *Array) about(err error) error { return errs.About(state.KindArray, a.name, err) }

// Name returns the array's name.
func (a *Array) Name() string { return a.name }

// Len returns the number of values.
func (a *Array) Len() int { return a.m.Values.Len }

// Signed reports whether any value is negative. If so all values fit an int64, and otherwise a uint64.
func (a *Array) Signed() bool { return a.m.Signed }

// Edges returns the edges with which the array was binned, or nil.
func (a *Array) Edges() intarray.Edges { return slices.Clone(a.m.Edges) }

// Stats describe an array.
type Stats struct {
	Length      int    `json:"length"`
	StoredBytes int    `json:"stored_bytes"` // of its encoded blocks, with their headers and indexes
	Form        string `json:"form"`
	// Min and Max are int64 if the array is signed, uint64 if not, and nil if it is empty.
	Min any `json:"min,omitempty"`
	Max any `json:"max,omitempty"`
	// Bins is the number of bins besides that of missing values, and MaxBins the limit that was asked for.
	Bins    int `json:"bins,omitempty"`
	MaxBins int `json:"max_bins,omitempty"`
}

// Stats describes the array, without reading anything.
func (a *Array) Stats() Stats {
	stats := Stats{Length: a.Len(), Form: a.m.Form.String(), Bins: len(a.m.Edges), MaxBins: a.m.MaxBins}
	for _, page := range a.m.Values.Pages {
		stats.StoredBytes += int(page.Size)
	}
	if a.m.Signed {
		stats.Min, stats.Max = int64(a.m.Min), int64(a.m.Max)
	} else if a.Len() > 0 {
		stats.Min, stats.Max = a.m.Min, a.m.Max
	}
	return stats
}

func (a *Array) page(number int) (intarray.Array, error) {
	defer runtime.KeepAlive(a.pin)
	page, err := a.values.Page(number)
	if want := min(column.PageLen, a.Len()-number*column.PageLen); err == nil && page.Len() != want {
		return intarray.Array{}, a.about(errs.Corruptf("page %d has %d values, not %d", number, page.Len(), want))
	}
	return page, a.about(err)
}

// keptPage is page for reads that may come back.
func (a *Array) keptPage(number int) (intarray.Array, error) {
	slot := &a.slots[number]
	if kept := slot.kept.Load(); kept != nil {
		return *kept, nil
	}
	page, err := a.page(number)
	// A scan in small steps stays on one page for a while, which is not to come back to it.
	if a.lastRead.Swap(int64(number)) == int64(number) {
		return page, err
	}
	again, size := slot.read.Swap(true), int64(page.Size())
	if err != nil || !again || a.room.Load() < size {
		return page, err
	}
	if slot.kept.CompareAndSwap(nil, new(page)) {
		a.room.Add(-size)
	}
	return page, nil
}

// Pages yields the array in order, in parts of up to 65,536 values, and stops after an error.
func (a *Array) Pages() iter.Seq2[intarray.Array, error] {
	return func(yield func(intarray.Array, error) bool) {
		for number := range a.m.Values.Pages {
			page, err := a.page(number)
			if !yield(page, err) || err != nil {
				return
			}
		}
	}
}

// Load returns the whole array in memory, still compressed. It is the fastest to read at random.
func (a *Array) Load() (intarray.Array, error) {
	var pages []intarray.Array
	for page, err := range a.Pages() {
		if err != nil {
			return intarray.Array{}, err
		}
		pages = append(pages, page)
	}
	whole, err := intarray.Concat(pages...)
	return whole, a.about(err)
}

// DecodeRange is store.DecodeArrayRange.
func DecodeRange[T intarray.Integer](dst []T, a *Array, from, to int) ([]T, error) {
	if from < 0 || to < from || to > a.Len() {
		return dst, errs.NotFoundf("array %q has no rows [%d, %d); its length is %d", a.name, from, to, a.Len())
	}
	out := slices.Grow(dst, to-from)
	for from < to {
		number, at := from/column.PageLen, from%column.PageLen
		page, err := a.keptPage(number)
		if err != nil {
			return dst, err
		}
		n := min(to-from, column.PageLen-at)
		if out, err = intarray.DecodeRange(out, page, at, at+n); err != nil {
			return dst, a.about(column.InPage(number, err))
		}
		from += n
	}
	return out, nil
}

// Gather is store.GatherArray.
func Gather[T intarray.Integer](dst []T, a *Array, rows []int) ([]T, error) {
	out := slices.Grow(dst, len(rows))[:len(dst)+len(rows)] // not cleared: it may be the memory of rows
	get := func(place int, page intarray.Array) (err error) {
		row := rows[place]
		if out[len(dst)+place], err = intarray.At[T](page, row%column.PageLen); err != nil {
			return a.about(column.InPage(row/column.PageLen, err))
		}
		return nil
	}
	var waiting []uint64 // a page's number above a place in rows
	placeBits := bits.Len(uint(len(rows)))
	for place, row := range rows {
		if row < 0 || row >= a.Len() {
			return dst, errs.NotFoundf("array %q has no row %d; its length is %d", a.name, row, a.Len())
		}
		if kept := a.slots[row/column.PageLen].kept.Load(); kept == nil {
			waiting = append(waiting, uint64(row/column.PageLen)<<placeBits|uint64(place))
		} else if err := get(place, *kept); err != nil {
			return dst, err
		}
	}
	slices.Sort(waiting)
	var page intarray.Array
	for i, w := range waiting {
		var err error
		if i == 0 || w>>placeBits != waiting[i-1]>>placeBits {
			page, err = a.keptPage(int(w >> placeBits))
		}
		if err == nil {
			err = get(int(w&(1<<placeBits-1)), page)
		}
		if err != nil {
			return dst, err
		}
	}
	return out, nil
}
