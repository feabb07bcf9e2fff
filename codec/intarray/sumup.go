package intarray

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
)

// Bin holds the sums over the rows that fall in one bin of a histogram.
type Bin struct {
	Count  int
	Target float64
	Weight float64
}

func (b *Bin) add(other Bin) {
	b.Count += other.Count
	b.Target += other.Target
	b.Weight += other.Weight
}

const (
	// Histograms of up to maxCells bins are summed in cells, given minCellRows rows to pay for it.
	maxCells    = 2048
	minCellRows = 1024
	// Lists of outliers and runs are walked when they have at most one entry for so many rows.
	sparseShare = 4
	runShare    = 32
)

// Sumup adds the count, target and weight of each row of g to hist[v], where v is the row's
// value in a. If any value of a is not an index of hist, it returns [ErrRange] and adds nothing.
//
// The result depends only on its arguments, not on the CPU. Different forms of the same
// values add in different orders, so their sums may differ by rounding.
func Sumup(hist []Bin, a Array, g *Gradients) error {
	if err := checkSumup(hist, a.get(), g); err != nil {
		return err
	}
	sumup(hist, a.get(), g)
	return nil
}

// SumupColumns runs [Sumup] on each column and its histogram, on a number of threads
// (GOMAXPROCS if that is not positive). The result is the same for any number.
// After an error nothing has been added.
func SumupColumns(hists [][]Bin, columns []Array, g *Gradients, threads int) error {
	if len(hists) != len(columns) {
		return fmt.Errorf("%d histograms for %d columns: %w", len(hists), len(columns), ErrRange)
	}
	for i, a := range columns {
		if err := checkSumup(hists[i], a.get(), g); err != nil {
			return fmt.Errorf("column %d: %w", i, err)
		}
	}
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	var taken atomic.Int64
	work := func() {
		for i := int(taken.Add(1)) - 1; i < len(columns); i = int(taken.Add(1)) - 1 {
			sumup(hists[i], columns[i].get(), g)
		}
	}
	const rowsPerThread = 1 << 15 // less work than this does not pay for waking a thread
	var workers sync.WaitGroup
	for range min(threads, len(columns), g.count*len(columns)/rowsPerThread) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	return nil
}

func checkSumup(hist []Bin, p *parsed, g *Gradients) error {
	switch {
	case g.listed && g.lastRow >= p.n:
		return rowError[int](p, g.lastRow)
	case !g.listed && g.count != p.n:
		return fmt.Errorf("%d targets for %d rows: %w", g.count, p.n, ErrRange)
	case p.signed:
		return fmt.Errorf("bin %d: %w", int64(p.min), ErrRange)
	case p.n > 0 && p.max >= min(uint64(len(hist)), math.MaxUint32):
		return fmt.Errorf("bin %d of %d: %w", p.max, len(hist), ErrRange)
	}
	return nil
}

// summer is the state of one Sumup.
type summer struct {
	hist  []Bin
	cells []cell // nil if rows go straight to hist
	room  []cell
	bins  [stagedRows]uint32
	rows  [listChunk]uint32
}

// The room has cells to spare, so that a block of bytes stays inside it whatever its base.
var summers = sync.Pool{New: func() any { return &summer{room: make([]cell, 2*maxCells)} }}

func sumup(hist []Bin, p *parsed, g *Gradients) {
	if g.count == 0 {
		return
	}
	s := summers.Get().(*summer)
	s.hist = hist[:p.max+1]
	if len(s.hist) <= maxCells && g.count >= max(minCellRows, len(s.hist)) {
		s.cells = s.room
		clear(s.cells[:len(s.hist)])
	}
	for i := range g.spans {
		s.addSpan(p, &g.spans[i])
	}
	if s.cells != nil {
		s.addCells(g.spans[0].weights != nil)
	}
	s.hist, s.cells = nil, nil
	summers.Put(s)
}

// add ignores a bin out of range, which only an array that misstates its bounds can hold.
func (s *summer) add(bin uint64, share Bin) {
	if bin < uint64(len(s.hist)) {
		s.hist[bin].add(share)
	}
}

func (s *summer) addSpan(p *parsed, sp *span) {
	b, n := &p.blocks[sp.block], len(sp.targets)
	switch {
	case b.width == 0:
		s.add(b.base, sp.total)
	case b.form == Sparse && (sp.rows == nil || sp.places != nil) && int(b.count)*sparseShare <= n:
		s.addSparse(b, sp)
	case b.form == RunLength && (sp.rows == nil || sp.places != nil) && int(b.count)*runShare <= n:
		s.addRuns(b, sp)
	case b.form == Dense && b.width == 8 && sp.rows == nil && s.cells != nil && b.base < uint64(len(s.hist)):
		accumulate(s.cells[b.base:][:256], b.packed[:n], sp.targets, sp.weights)
	default:
		for from := 0; from < n; from += stagedRows {
			bins := s.bins[:min(stagedRows, n-from)]
			if sp.rows == nil {
				decodeBlock(bins, b, from, uint32(b.base))
			} else {
				gatherBins(bins, p, b, sp.rows[from:][:len(bins)])
			}
			s.addRows(bins, sp, from)
		}
	}
}

// gatherBins reads rows that are known to be in block b.
func gatherBins(bins []uint32, p *parsed, b *block, rows []int) {
	bins = bins[:len(rows)]
	packed, base, width := b.packed, uint32(b.base), uint(b.width)
	switch {
	case b.form != Dense:
		_, _ = Gather(bins[:0], Array{p: p}, rows) // checkSumup has ruled out both of its errors
	case width == 8:
		for i, row := range rows {
			bins[i] = base + uint32(packed[row&(blockRows-1)])
		}
	default:
		mask := uint32(lowMask(b.width))
		for i, row := range rows {
			bit := uint(row) % blockRows * width
			bins[i] = base + uint32(binary.LittleEndian.Uint64(packed[bit>>3:bit>>3+8])>>(bit&7))&mask
		}
	}
}

// addRows adds the rows of sp from a place on, whose bins are given.
func (s *summer) addRows(bins []uint32, sp *span, from int) {
	switch {
	case s.cells == nil:
		for i, bin := range bins {
			s.add(uint64(bin), sp.one(from+i))
		}
	case sp.weights == nil:
		accumulate(s.cells, bins, sp.targets[from:], nil)
	default:
		accumulate(s.cells, bins, sp.targets[from:], sp.weights[from:])
	}
}

// addSparse visits only the outliers. The fill's bin gets what they leave of the span's total.
func (s *summer) addSparse(b *block, sp *span) {
	var visited Bin
	mask, base := uint32(lowMask(b.width)), uint32(b.base)
	for j, bit := 0, 0; j < int(b.count); j += listChunk {
		n := min(listChunk, int(b.count)-j)
		places, offsets := s.rows[:n], s.bins[:n]
		bit = b.listed.members(places, j, bit, 0)
		unpack(offsets, b.values, j, b.width, uint32(b.fill))
		if sp.places != nil {
			kept := 0
			for i, row := range places {
				place, listed := sp.places.find(row)
				places[kept], offsets[kept] = uint32(place), offsets[i]
				kept += listed
			}
			places = places[:kept]
		}
		for i, place := range places {
			if int(place) < len(sp.targets) {
				share := sp.one(int(place))
				s.add(uint64(base+offsets[i]&mask), share)
				visited.add(share)
			}
		}
	}
	if total := sp.total; visited.Count < total.Count {
		s.add(b.base+b.fill, Bin{total.Count - visited.Count, total.Target - visited.Target, total.Weight - visited.Weight})
	}
}

func (s *summer) addRuns(b *block, sp *span) {
	from := 0
	for run, bit := 0, 0; run <= int(b.count); run++ {
		to := len(sp.targets)
		if run < int(b.count) {
			var last int
			last, bit = b.listed.next(run, bit)
			end := last + 1
			if sp.places != nil {
				place, listed := sp.places.find(uint32(last))
				end = place + listed
			}
			to = min(max(from, end), to)
		}
		s.add(b.base+field(b.values, run, b.width), sp.sum(from, to))
		from = to
	}
}

func (s *summer) addCells(weighted bool) {
	for bin := range s.hist {
		c := &s.cells[bin]
		if weighted {
			s.hist[bin].add(Bin{int(c[1] + c[5]), c[0] + c[4], c[2] + c[6]})
		} else {
			count := (c[1] + c[3]) + (c[5] + c[7])
			s.hist[bin].add(Bin{int(count), (c[0] + c[2]) + (c[4] + c[6]), count})
		}
	}
}
