package dataset

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Filter chooses rows of a dataset, for Subset.
type Filter struct {
	rowsOf func(*Dataset) (*roaring.Bitmap, error)
}

// ByRange is store.ByRange.
func ByRange(from, to int) Filter {
	return Filter{func(d *Dataset) (*roaring.Bitmap, error) {
		if from < 0 || from > to || to > d.Len() {
			return nil, d.about(errs.Invalidf("%d to %d is no range of its rows; give one within 0 to %d", from, to, d.Len()))
		}
		rows := roaring.New()
		rows.AddRange(uint64(from), uint64(to))
		return rows, nil
	}}
}

// ByRows is store.ByRows.
func ByRows(rows ...int) Filter {
	return Filter{func(d *Dataset) (*roaring.Bitmap, error) {
		marks := newRowMarks(d)
		for _, row := range rows {
			if uint(row) >= uint(d.Len()) {
				return nil, d.noRow(row)
			}
			marks.add(row)
		}
		return marks.bitmap(), nil
	}}
}

// ByBitmap is store.ByBitmap.
func ByBitmap(rows *roaring.Bitmap) Filter {
	return Filter{func(d *Dataset) (*roaring.Bitmap, error) {
		if rows == nil {
			return nil, errs.Invalidf("the bitmap is nil; give a set of rows")
		}
		if !rows.IsEmpty() && int(rows.Maximum()) >= d.Len() {
			return nil, d.noRow(int(rows.Maximum()))
		}
		return rows, nil
	}}
}

func (d *Dataset) noRow(row int) error {
	return d.about(errs.Invalidf("there is no row %d among its %d", row, d.Len()))
}

// ByLabel is store.ByLabel.
func ByLabel(labels ...string) Filter {
	return Filter{func(d *Dataset) (*roaring.Bitmap, error) {
		wanted, err := d.classesAmong(labels)
		if err != nil {
			return nil, err
		}
		marks, page := newRowMarks(d), make([]int32, column.PageLen)
		for from := 0; from < d.Len(); from += len(page) {
			classes := page[:min(len(page), d.Len()-from)]
			if err := d.ReadClasses(classes, from); err != nil {
				return nil, err
			}
			for i, class := range classes {
				if uint(class) < uint(len(wanted)) && wanted[class] {
					marks.add(from + i)
				}
			}
		}
		return marks.bitmap(), nil
	}}
}

// classesAmong says of each class whether its label is one of these.
func (d *Dataset) classesAmong(labels []string) ([]bool, error) {
	classes, err := d.Classes()
	if err != nil {
		return nil, err
	}
	unmatched := map[string]bool{}
	for _, label := range labels {
		unmatched[label] = true
	}
	among := make([]bool, len(classes))
	for class, label := range classes {
		among[class] = unmatched[label]
		delete(unmatched, label)
	}
	if len(unmatched) > 0 {
		return nil, d.about(errs.Invalidf("no row has the label %q; check its spelling", slices.Min(slices.Collect(maps.Keys(unmatched)))))
	}
	return among, nil
}

// rowMarks collects rows in any order, far faster than a roaring bitmap does.
type rowMarks []uint64

func newRowMarks(d *Dataset) rowMarks { return make(rowMarks, (d.Len()+63)/64) }

func (m rowMarks) add(row int) { m[row/64] |= 1 << (row % 64) }

func (m rowMarks) bitmap() *roaring.Bitmap { return roaring.FromDense(m, true) }

// Split divides the rows between training and validation, which gets about the given fraction. A
// sequence's side depends only on its key, the fraction and the seed: it stays when rows are added
// or reordered, and a larger fraction only adds to validation. Split reads the key index, not the data.
func (d *Dataset) Split(fraction float64, seed uint64) (training, validation *Subset, err error) {
	all, err := d.Subset()
	if err != nil {
		return nil, nil, err
	}
	return all.Split(fraction, seed)
}

// Split is Dataset.Split within s. To split a side again is independent of the first split, even with the same seed.
func (s *Subset) Split(fraction float64, seed uint64) (training, validation *Subset, err error) {
	if !(fraction > 0 && fraction < 1) {
		return nil, nil, errs.Invalidf("the validation fraction is %v; give a number between 0 and 1, such as 0.1", fraction)
	}
	limit, marks := uint64(math.Ldexp(fraction, 53)), newRowMarks(s.dataset)
	var lot [24]byte
	binary.LittleEndian.PutUint64(lot[8:], seed)
	binary.LittleEndian.PutUint64(lot[16:], uint64(s.splits))
	err = s.dataset.eachKeyHash(func(row int, hash index.KeyHash) {
		binary.LittleEndian.PutUint64(lot[:], uint64(hash))
		if xxh3.Hash(lot[:])>>11 < limit {
			marks.add(row)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	held := marks.bitmap()
	return newSubset(s.dataset, roaring.AndNot(s.rows, held), s.splits+1), newSubset(s.dataset, roaring.And(s.rows, held), s.splits+1), nil
}

// eachKeyHash visits every row, in no particular order.
func (d *Dataset) eachKeyHash(visit func(row int, hash index.KeyHash)) (err error) {
	defer runtime.KeepAlive(d)
	if len(d.m.Keys) == 0 {
		var digits []byte
		for row := range d.Len() {
			digits = strconv.AppendInt(digits[:0], int64(row), 10)
			visit(row, index.HashKey(unsafe.String(&digits[0], len(digits))))
		}
	}
	var block []byte
	for _, run := range d.m.Keys {
		for _, page := range run.Blocks {
			if block, err = d.file.Read(block, page); err != nil {
				return d.about(fmt.Errorf("key index: %w", err))
			}
			for row, hash := range index.KeysOf(block[ondisk.HeaderSize:]) {
				if row >= d.Len() {
					return d.about(errs.Corruptf("the key index names row %d of %d", row, d.Len()))
				}
				visit(row, hash)
			}
		}
	}
	return nil
}
