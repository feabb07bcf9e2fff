package intarray

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Gradients are the rows that a histogram covers, each with a target and a weight.
// Make them once for a tree node and use them for all its columns: they carry totals, with
// which sparse columns need not visit their common value. They are safe for concurrent use.
type Gradients struct {
	listed  bool
	lastRow int
	count   int
	spans   []span
}

// span is the part of Gradients that lies in one block.
type span struct {
	block            int
	rows             []uint16 // within the block; nil if every row counts
	targets, weights []float64
	total            Sums
	places           *places // of rows, if they are many
}

// places finds a row's place in a list without a search.
type places struct {
	words  [blockRows / 64]uint64
	before [blockRows / 64]uint16
}

// A list with fewer rows in a block than this is faster to gather than to index.
const minPlaces = 256

// NewGradients covers all rows: row i has targets[i] and weights[i]. If weights is nil, every
// weight is 1. Both must be finite, and must not change while the result is in use.
func NewGradients(targets, weights []float64) (*Gradients, error) {
	g := &Gradients{count: len(targets)}
	if err := checkWeights(targets, weights); err != nil {
		return nil, err
	}
	for from := 0; from < len(targets); from += blockRows {
		s, err := newSpan(targets, weights, from, min(from+blockRows, len(targets)))
		if err != nil {
			return nil, err
		}
		s.block = from >> blockShift
		g.spans = append(g.spans, s)
	}
	return g, nil
}

// NewGradientsAt is [NewGradients] for a list of rows, which ascend without repeats.
// Targets and weights go by place in the list: rows[i] has targets[i].
func NewGradientsAt(rows []int, targets, weights []float64) (*Gradients, error) {
	if len(rows) != len(targets) {
		return nil, fmt.Errorf("%d targets for %d rows: %w", len(targets), len(rows), ErrRange)
	}
	if err := checkWeights(targets, weights); err != nil {
		return nil, err
	}
	previous, within := -1, make([]uint16, len(rows))
	for i, row := range rows {
		if row <= previous {
			return nil, fmt.Errorf("row %d at place %d: rows must ascend from 0 without repeats: %w", row, i, ErrRange)
		}
		previous, within[i] = row, uint16(row%blockRows)
	}
	g := &Gradients{listed: true, lastRow: previous, count: len(rows)}
	for from := 0; from < len(rows); {
		n, found := slices.BinarySearch(rows[from:], rows[from]|(blockRows-1))
		if found {
			n++
		}
		s, err := newSpan(targets, weights, from, from+n)
		if err != nil {
			return nil, err
		}
		s.block, s.rows = rows[from]>>blockShift, within[from:from+n]
		if n >= minPlaces {
			s.places = newPlaces(s.rows)
		}
		g.spans = append(g.spans, s)
		from += n
	}
	return g, nil
}

func checkWeights(targets, weights []float64) error {
	if weights != nil && len(weights) != len(targets) {
		return fmt.Errorf("%d weights for %d targets: %w", len(weights), len(targets), ErrRange)
	}
	return nil
}

func newSpan(targets, weights []float64, from, to int) (span, error) {
	s := span{targets: targets[from:to]}
	if weights != nil {
		s.weights = weights[from:to]
	}
	s.total = s.sum(0, to-from)
	if finite(s.total.Target) && finite(s.total.Weight) {
		return s, nil
	}
	for i := range s.targets {
		if row := s.one(i); !finite(row.Target) || !finite(row.Weight) {
			return s, fmt.Errorf("place %d has target %v and weight %v: %w", from+i, row.Target, row.Weight, ErrRange)
		}
	}
	return s, fmt.Errorf("the sum over places %d to %d is infinite: %w", from, to, ErrRange)
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// one returns the share of the row at a place.
func (s *span) one(i int) Sums {
	if s.weights == nil {
		return Sums{1, s.targets[i], 1}
	}
	return Sums{1, s.targets[i], s.weights[i]}
}

// sum returns the share of the rows at places [from, to).
func (s *span) sum(from, to int) Sums {
	total := Sums{to - from, sumFloats(s.targets[from:to]), float64(to - from)}
	if s.weights != nil {
		total.Weight = sumFloats(s.weights[from:to])
	}
	return total
}

func sumFloats(values []float64) float64 {
	var a, b, c, d, e, f, g, h float64
	for ; len(values) >= 8; values = values[8:] {
		a, b, c, d = a+values[0], b+values[1], c+values[2], d+values[3]
		e, f, g, h = e+values[4], f+values[5], g+values[6], h+values[7]
	}
	for _, v := range values {
		a += v
	}
	return ((a + b) + (c + d)) + ((e + f) + (g + h))
}

func newPlaces(rows []uint16) *places {
	p := new(places)
	var word uint64
	var last uint16
	for _, row := range rows {
		if (row^last)>>6 != 0 {
			word = 0
		}
		word, last = word|1<<(row&63), row
		p.words[row%blockRows>>6] = word
	}
	for i := 1; i < len(p.words); i++ {
		p.before[i] = p.before[i-1] + uint16(bits.OnesCount64(p.words[i-1]))
	}
	return p
}

// find returns the number of listed rows below a row of the block, and 1 if it is listed itself.
func (p *places) find(row uint32) (place, listed int) {
	i := row & (blockRows - 1) >> 6
	word := p.words[i]
	return int(p.before[i]) + bits.OnesCount64(word&(1<<(row&63)-1)), int(word >> (row & 63) & 1)
}

// keep drops the rows that are not listed, and their bins, and turns the others into their places.
func (p *places) keep(rows, bins []uint32) []uint32 {
	var marks [listChunk / 64]uint64
	markListed(marks[:], rows, &p.words)
	keepMarked(bins, bins[:len(rows)], marks[:])
	rows = keepMarked(rows, rows, marks[:])
	for i, row := range rows {
		place, _ := p.find(row)
		rows[i] = uint32(place)
	}
	return rows
}

// Total returns the sums over all covered rows.
func (g *Gradients) Total() Sums {
	var total Sums
	for i := range g.spans {
		total.add(g.spans[i].total)
	}
	return total
}
