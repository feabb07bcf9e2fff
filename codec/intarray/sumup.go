package intarray

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Sums are the totals over some rows. A histogram is a slice of them, indexed by bin.
type Sums struct {
	Count  int
	Target float64
	Weight float64
}

func (s *Sums) add(other Sums) {
	s.Count += other.Count
	s.Target += other.Target
	s.Weight += other.Weight
}

const (
	// Histograms of up to maxCells bins are summed in cells, given minCellRows rows to pay for it.
	maxCells    = 2048
	minCellRows = 1024
	// Lists of outliers and runs are walked when they have at most one entry for so many rows.
	sparseShare = 4
	runShare    = 32
	// A Dense block is decoded whole when one row in so many is listed.
	decodeShare = 12
)

// Sumup adds the count, target and weight of each row of g to hist[v], where v is the row's
// value in a. If any value of a is not an index of hist, it returns [ErrRange] and adds nothing.
//
// The result depends only on its arguments, not on the CPU. Different forms of the same
// values add in different orders, so their sums may differ by rounding.
func Sumup(hist []Sums, a Array, g *Gradients) error {
	if err := checkSumup(hist, a.get(), g); err != nil {
		return err
	}
	sumup(hist, a.get(), g)
	return nil
}

// SumupColumns runs [Sumup] on each column and its histogram, on a number of threads
// (GOMAXPROCS if that is not positive). The result is the same for any number.
// Histograms that share memory are summed on one thread. After an error nothing has been added.
func SumupColumns(hists [][]Sums, columns []Array, g *Gradients, threads int) error {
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
	threads = min(threads, len(columns), g.count*len(columns)/rowsPerThread)
	if threads > 1 && overlap(hists) {
		threads = 1
	}
	var workers sync.WaitGroup
	for range threads - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	return nil
}

// overlap reports whether any two histograms, none of which is empty, share a bin.
func overlap(hists [][]Sums) bool {
	address := func(bin *Sums) uintptr { return uintptr(unsafe.Pointer(bin)) }
	sorted := slices.Clone(hists)
	slices.SortFunc(sorted, func(a, b []Sums) int { return cmp.Compare(address(&a[0]), address(&b[0])) })
	for i, hist := range sorted[1:] {
		if before := sorted[i]; address(&hist[0]) <= address(&before[len(before)-1]) {
			return true
		}
	}
	return false
}

func checkSumup(hist []Sums, p *parsed, g *Gradients) error {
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
	hist  []Sums
	cells []cell // nil if rows go straight to hist
	room  []cell

	bins             [blockRows]uint32
	places           [listChunk]uint32
	targets, weights [listChunk]float64
}

// The room has cells to spare, so that a block of bytes stays inside it whatever its base.
var summers = sync.Pool{New: func() any { return &summer{room: make([]cell, 2*maxCells)} }}

func sumup(hist []Sums, p *parsed, g *Gradients) {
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
func (s *summer) add(bin uint64, share Sums) {
	if bin < uint64(len(s.hist)) {
		s.hist[bin].add(share)
	}
}

func (s *summer) addSpan(p *parsed, sp *span) {
	b := &p.blocks[sp.block]
	n, count := len(sp.targets), int(b.count)
	walkable := sp.rows == nil || sp.places != nil
	narrow := b.form == Dense && b.width <= 8 && s.cells != nil && b.base < uint64(len(s.hist))
	switch {
	case b.width == 0:
		s.add(b.base, sp.total)
	case b.form == Sparse && b.low == 0 && walkable && count <= min(b.rows/sparseShare, n*sparseShare):
		s.addSparse(b, sp)
	case b.form == RunLength && walkable && count*runShare <= n:
		s.addRuns(b, sp)
	case narrow && b.width == 8 && sp.rows != nil:
		accumulate(s.cells[b.base:][:256], b.packed[:b.rows], sp.rows, sp.targets, sp.weights)
	case sp.rows == nil:
		from := 0
		if narrow {
			from = accumulatePacked((*[256]cell)(s.cells[b.base:]), b.packed, b.width, sp.targets, sp.weights)
		}
		for ; from < n; from += stagedRows {
			to := min(from+stagedRows, n)
			decodeBlock(s.bins[:to-from], b, from, uint32(b.base))
			s.addBins(nil, sp.targets[from:to], sp.weights[min(from, len(sp.weights)):])
		}
	case n*decodeShare >= b.rows || b.form != Dense && walkable:
		decodeBlock(s.bins[:b.rows], b, 0, uint32(b.base))
		s.addBins(sp.rows, sp.targets, sp.weights)
	default:
		readBins(s.bins[:n], b, p.direct[sp.block], sp.rows)
		s.addBins(nil, sp.targets, sp.weights)
	}
}

func readBins(bins []uint32, b *block, d directBlock, rows []uint16) {
	if d.types != 0 {
		for i, row := range rows {
			bins[i] = uint32(d.at(int(row)))
		}
		return
	}
	for i, row := range rows {
		bins[i] = uint32(b.at(int(row)))
	}
}

// addBins is accumulate on s.bins, with or without cells.
func (s *summer) addBins(rows []uint16, targets, weights []float64) {
	if s.cells != nil {
		accumulate(s.cells, s.bins[:], rows, targets, weights)
		return
	}
	hist, bins := s.hist, s.bins[:len(targets)]
	for i, row := range rows { // they ascend, so no bin is overwritten before it is read
		bins[i] = s.bins[row]
	}
	for i, bin := range bins {
		if uint(bin) >= uint(len(hist)) {
			continue
		}
		sums, weight := &hist[bin], 1.0
		if weights != nil {
			weight = weights[i]
		}
		sums.Count++
		sums.Target += targets[i]
		sums.Weight += weight
	}
}

// addSparse visits only the outliers. The fill's bin gets what they leave of the span's total.
func (s *summer) addSparse(b *block, sp *span) {
	rest := sp.total
	for j, bit := 0, 0; j < int(b.count); j += listChunk {
		places := s.places[:min(listChunk, int(b.count)-j)]
		bins := s.bins[:len(places)]
		bit = b.listed.members(places, j, bit, 0)
		unpack(bins, b.values, j, b.width, uint32(b.base))
		if sp.places != nil {
			places = sp.places.keep(places, bins)
		}
		visited := span{targets: pickFloats(s.targets[:], sp.targets, places), weights: pickFloats(s.weights[:], sp.weights, places)}
		s.addBins(nil, visited.targets, visited.weights)
		sum := visited.sum(0, len(places))
		rest.add(Sums{-sum.Count, -sum.Target, -sum.Weight})
	}
	if rest.Count > 0 {
		s.add(b.base+b.fill, rest)
	}
}

// pickFloats copies the values at places, if there are values, to the front of dst.
func pickFloats(dst, values []float64, places []uint32) []float64 {
	if values == nil {
		return nil
	}
	dst = dst[:len(places)]
	for i, place := range places {
		if int(place) < len(values) {
			dst[i] = values[place]
		}
	}
	return dst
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
			s.hist[bin].add(Sums{int(c[1] + c[5]), c[0] + c[4], c[2] + c[6]})
		} else {
			count := (c[1] + c[3]) + (c[5] + c[7])
			s.hist[bin].add(Sums{int(count), (c[0] + c[2]) + (c[4] + c[6]), count})
		}
	}
}
