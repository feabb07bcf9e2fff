package dataset

import (
	"math"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/sampler"
)

// A Subset is some of a dataset's rows, in their order. Filters, ReadRows and Batch.Row speak
// of the dataset's rows, while a sampler and ReadIndexes count the subset's from 0. It is safe for concurrent use.
type Subset struct {
	dataset *Dataset
	rows    *roaring.Bitmap
	len     int
	first   int // with end, the bounds of rows
	end     int
	splits  int // how many calls of Split led here

	// list has the rows in order, since to select from a bitmap is slow. A range needs none.
	list func() []uint32
}

// Subset returns the rows that pass every filter.
func (d *Dataset) Subset(filters ...Filter) (*Subset, error) {
	if d.Len() > math.MaxUint32 {
		return nil, d.about(errs.Invalidf("it has %d rows, and a subset can be taken of at most %d", d.Len(), math.MaxUint32))
	}
	all := roaring.New()
	all.AddRange(0, uint64(d.Len()))
	return newSubset(d, all, 0).Subset(filters...)
}

// Subset returns the rows of s that pass every filter.
func (s *Subset) Subset(filters ...Filter) (*Subset, error) {
	rows := s.rows.Clone()
	for _, filter := range filters {
		if filter.rowsOf == nil {
			return nil, errs.Invalidf("a filter is empty; make it with ByRange or its like")
		}
		passed, err := filter.rowsOf(s.dataset)
		if err != nil {
			return nil, err
		}
		rows.And(passed)
	}
	return newSubset(s.dataset, rows, s.splits), nil
}

func newSubset(d *Dataset, rows *roaring.Bitmap, splits int) *Subset {
	rows.RunOptimize()
	s := &Subset{dataset: d, rows: rows, len: int(rows.GetCardinality()), splits: splits}
	if s.len > 0 {
		s.first, s.end = int(rows.Minimum()), int(rows.Maximum())+1
	}
	s.list = sync.OnceValue(rows.ToArray)
	return s
}

func (s *Subset) isRange() bool { return s.end-s.first == s.len }

// Len returns the number of sequences.
func (s *Subset) Len() int { return s.len }

// Dataset returns the dataset that the rows are of.
func (s *Subset) Dataset() *Dataset { return s.dataset }

// Bitmap returns a copy of the set of the dataset's rows.
func (s *Subset) Bitmap() *roaring.Bitmap { return s.rows.Clone() }

// Classes returns the dataset's labels, some of which may have no row here.
func (s *Subset) Classes() ([]string, error) { return s.dataset.Classes() }

// ClassOrder implements sampler.Renumbered. The caller must not change the list.
func (s *Subset) ClassOrder() ([]int32, error) { return s.dataset.ClassOrder() }

// ReadClasses fills dst with the class ids of the subset's rows that start at from, -1 for no label.
func (s *Subset) ReadClasses(dst []int32, from int) error {
	return readSubsetColumn(s, dst, from, s.dataset.ReadClasses)
}

// ReadSamples fills dst with the sample counts of the subset's rows that start at from.
func (s *Subset) ReadSamples(dst []uint32, from int) error {
	return readSubsetColumn(s, dst, from, s.dataset.ReadSamples)
}

func readSubsetColumn[T any](s *Subset, dst []T, from int, read func([]T, int) error) error {
	if from < 0 || from > s.len-len(dst) {
		return errs.NotFoundf("rows %d to %d are not all among the subset's %d", from, from+len(dst)-1, s.len)
	}
	if s.isRange() {
		return read(dst, s.first+from)
	}
	var page [4096]T
	start, end := 0, 0 // the dataset's rows that are in page
	for i, row := range s.list()[from:][:len(dst)] {
		if int(row) >= end {
			start, end = int(row), min(int(row)+len(page), s.end)
			if err := read(page[:end-start], start); err != nil {
				return err
			}
		}
		dst[i] = page[int(row)-start]
	}
	return nil
}

// Chunks returns what the subset has of each of the dataset's chunks, if anything.
func (s *Subset) Chunks() ([]sampler.Chunk, error) {
	all, err := s.dataset.Chunks()
	if err != nil {
		return nil, err
	}
	var chunks []sampler.Chunk
	var values []uint32
	first := 0
	for _, chunk := range all {
		rows := int(s.rows.CardinalityInRange(uint64(chunk.First), uint64(chunk.First+chunk.Rows)))
		if rows == 0 {
			continue
		}
		if rows < chunk.Rows {
			values = slices.Grow(values[:0], rows)[:rows]
			if chunk.Samples, err = s.sum(values, first, s.dataset.ReadSamples); err != nil {
				return nil, err
			}
			if chunk.Bytes, err = s.sum(values, first, s.dataset.ReadSizes); err != nil {
				return nil, err
			}
		}
		chunk.First, chunk.Rows, first = first, rows, first+rows
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

func (s *Subset) sum(values []uint32, from int, read func([]uint32, int) error) (sum int, err error) {
	err = readSubsetColumn(s, values, from, read)
	for _, value := range values {
		sum += int(value)
	}
	return sum, err
}

// ReadRows fills b with the sequences of these rows of the dataset, as Batch.Row gives
// them. One that is not in the subset is ErrNotFound. After an error b is empty.
func (s *Subset) ReadRows(b *batch.Batch, rows []int) error {
	for _, row := range rows {
		if row < s.first || row >= s.end || !s.rows.ContainsInt(row) {
			batch.Clear(b)
			return errs.NotFoundf("row %d of dataset %q is not in the subset; to count the subset's own sequences from 0, use ReadIndexes", row, s.dataset.name)
		}
	}
	return s.dataset.ReadRows(b, rows)
}

// ReadIndexes fills b with the subset's sequences at these indexes, from 0 to Len-1. After an error b is empty.
func (s *Subset) ReadIndexes(b *batch.Batch, indexes []int) (err error) {
	c := batch.Of(b)
	if c.Picked, err = s.pick(c.Picked[:0], indexes); err != nil {
		batch.Clear(b)
		return err
	}
	return s.dataset.ReadRows(b, c.Picked)
}

// pick appends the dataset's rows for rows of the subset.
func (s *Subset) pick(dst, rows []int) ([]int, error) {
	for _, row := range rows {
		if uint(row) >= uint(s.len) {
			return dst, errs.NotFoundf("there is no index %d among the subset's %d", row, s.len)
		}
	}
	if !s.isRange() {
		list := s.list()
		for _, row := range rows {
			dst = append(dst, int(list[row]))
		}
		return dst, nil
	}
	for _, row := range rows {
		dst = append(dst, s.first+row)
	}
	return dst, nil
}

func (s *Subset) self() Source { return s }

func (s *Subset) datasets() []*Dataset { return s.dataset.datasets() }

// fingerprint leaves out the rows after the subset's last, so that appends do not change it.
func (s *Subset) fingerprint() (uint64, error) {
	sum, err := s.dataset.fingerprintOfFirst(s.end)
	if err != nil || s.len == s.end {
		return sum, err
	}
	sum = fold(fold(sum, uint64(s.first)), uint64(s.end))
	if s.isRange() {
		return sum, nil
	}
	rows := make([]uint32, 4096)
	for it := s.rows.ManyIterator(); ; {
		n := it.NextMany(rows)
		if n == 0 {
			return sum, nil
		}
		for _, row := range rows[:n] {
			sum = fold(sum, uint64(row))
		}
	}
}

func (s *Subset) warmUp(p *Preloader) { p.warmUp(s, s.dataset) }

func (s *Subset) addBlocks(set blockSet, from, to int) {
	if ends, err := s.pick(nil, []int{from, to - 1}); err == nil {
		set.add(s.dataset, ends[0], ends[1]+1, func(row int) int { return int(s.rows.NextValue(uint32(row))) })
	}
}
