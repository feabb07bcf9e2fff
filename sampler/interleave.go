package sampler

import (
	"fmt"
	"maps"
	"math/bits"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

func (m *Mixture) bindParts(o Order, k random.Key) (plan, error) {
	orders, err := m.ordersOfParts(o)
	if err != nil {
		return plan{}, err
	}
	w, group := &mixWalker{}, 0
	weights, _ := wholeWeights(m.weights)
	for i, data := range m.parts {
		if weights[i] == 0 {
			continue
		}
		p, err := bind(orders[i], data, k.Child(i))
		switch {
		case err != nil:
			return plan{}, fmt.Errorf("part %d of the mixture: %w", i, err)
		case p.uneven:
			return plan{}, errs.Invalidf("a mixture needs epochs of one length, which %s may not have; use another order", describeOrder(o))
		case p.length > maxLength-w.length:
			return plan{}, errs.Invalidf("an epoch of the mixture has more than %d rows; lower the count", maxLength)
		}
		w.length, w.batch, group = w.length+p.length, p.batch, p.group
		w.parts = append(w.parts, &strand{weight: weights[i], plan: p, first: m.starts[i], epoch: -1})
	}
	w.root = braid(w.parts)
	return plan{walker: w, length: w.length, group: group, batch: w.batch}, nil
}

// ordersOfParts returns o for each part, with only the weights of that part's rows and labels.
func (m *Mixture) ordersOfParts(o Order) ([]Order, error) {
	links := make([][]Order, len(m.parts))
	for part := range links {
		links[part] = linksOf(o)
	}
	for i, link := range linksOf(o) {
		weighted, ok := link.(Weighted)
		if !ok {
			continue
		}
		byRow := i == 0 && len(weighted.Rows) > 0 // later links count the rows of the order before them
		if byRow {
			if err := weighted.checkRows(m.Len()); err != nil {
				return nil, err
			}
		}
		classes, err := m.divideClasses(weighted)
		if err != nil {
			return nil, err
		}
		for part := range links {
			own := weighted
			own.Classes = classes[part]
			if byRow {
				own.Rows = own.Rows[m.starts[part]:m.starts[part+1]]
			}
			links[part][i] = own
		}
	}
	orders := make([]Order, len(links))
	for part := range links {
		orders[part] = joinLinks(links[part])
	}
	return orders, nil
}

// divideClasses returns the class weights for each part, without those of labels that only other parts have.
func (m *Mixture) divideClasses(o Weighted) ([]map[string]float64, error) {
	divided := make([]map[string]float64, len(m.parts))
	if len(o.Classes) == 0 {
		return divided, nil
	}
	labels, ids, err := m.MergeClasses()
	if err != nil {
		return nil, err
	}
	unknown := maps.Clone(o.Classes)
	for _, label := range labels {
		delete(unknown, label)
	}
	if len(unknown) > 0 {
		return nil, noSuchLabel(unknown)
	}
	for part := range divided {
		divided[part] = map[string]float64{}
		for _, id := range ids[part] {
			if weight, ok := o.Classes[labels[id]]; ok {
				divided[part][labels[id]] = weight
			}
		}
		if len(divided[part]) == 0 && !o.Balanced && m.weights[part] > 0 {
			return nil, errs.Invalidf("part %d of the mixture has none of the weighted classes; give its labels weights, or leave it out", part)
		}
	}
	return divided, nil
}

type mixWalker struct {
	parts  []*strand
	root   *strand
	length int
	batch  int // rows that come from one part together, or 0
	start  int // of the current epoch, in the endless sequence
}

func (w *mixWalker) enter(epoch int) (int, error) {
	w.start = epoch * w.length
	return w.length, nil
}

func (w *mixWalker) fill(dst []int, offset int) error {
	if w.batch == 0 {
		return w.root.fill(dst, w.start+offset)
	}
	for from := w.start + offset; len(dst) > 0; {
		part, batch := w.root.locate(from / w.batch)
		n := min(len(dst), w.batch-from%w.batch)
		if err := part.fillFromPart(dst[:n], batch*w.batch+from%w.batch); err != nil {
			return err
		}
		dst, from = dst[n:], from+n
	}
	return nil
}

func (w *mixWalker) readAhead(dst *Ahead) {
	for _, part := range w.parts {
		now, soon := len(dst.Now), len(dst.Soon)
		readAhead(dst, part.plan.walker)
		shiftChunks(dst.Now[now:], part.first)
		shiftChunks(dst.Soon[soon:], part.first)
	}
}

// A strand is an endless sequence of rows: one part's epochs, or two strands interleaved. Of its
// first n rows, those from the left are n times the left's share, rounded to the nearest.
type strand struct {
	weight uint64

	left, right *strand
	scratch     []int

	plan  plan
	first int // the part's first row in the mixture
	epoch int // the plan's current one, or -1
}

// braid joins strands in a balanced tree, since each level adds half a row to the error.
func braid(strands []*strand) *strand {
	if len(strands) == 1 {
		return strands[0]
	}
	left, right := braid(strands[:len(strands)/2]), braid(strands[len(strands)/2:])
	return &strand{weight: left.weight + right.weight, left: left, right: right}
}

// fromLeft returns how many of the first n rows come from the left, and the remainder of that division.
func (s *strand) fromLeft(n int) (int, uint64) {
	high, low := bits.Mul64(uint64(n), s.left.weight)
	low, carry := bits.Add64(low, s.weight/2, 0)
	rows, remainder := bits.Div64(high+carry, low, s.weight)
	return int(rows), remainder
}

// locate returns the part that has a place of the strand, and how many earlier places it has.
func (s *strand) locate(place int) (*strand, int) {
	if s.left == nil {
		return s, place
	}
	before, _ := s.fromLeft(place)
	if after, _ := s.fromLeft(place + 1); after > before {
		return s.left.locate(before)
	}
	return s.right.locate(place - before)
}

func (s *strand) fill(dst []int, from int) error {
	if s.left == nil {
		return s.fillFromPart(dst, from)
	}
	before, remainder := s.fromLeft(from)
	after, _ := s.fromLeft(from + len(dst))
	s.scratch = resize(s.scratch, len(dst))
	rows, left, right := s.scratch, 0, after-before
	if err := s.left.fill(rows[:right], before); err != nil {
		return err
	}
	if err := s.right.fill(rows[right:], from-before); err != nil {
		return err
	}
	credit, leftWeight, weight := int(remainder), int(s.left.weight), int(s.weight)
	for i := range dst {
		credit += leftWeight - weight
		fromRight := credit >> 63 // all ones or none, with no branch to guess
		credit += weight & fromRight
		dst[i] = rows[left^(left^right)&fromRight]
		left, right = left+1+fromRight, right-fromRight
	}
	return nil
}

func (s *strand) fillFromPart(dst []int, from int) error {
	for len(dst) > 0 {
		epoch, offset := from/s.plan.length, from%s.plan.length
		if epoch != s.epoch {
			s.epoch = -1
			if _, err := s.plan.enter(epoch); err != nil {
				return err
			}
			s.epoch = epoch
		}
		rows := dst[:min(len(dst), s.plan.length-offset)]
		if err := s.plan.fill(rows, offset); err != nil {
			return err
		}
		for i := range rows {
			rows[i] += s.first
		}
		dst, from = dst[len(rows):], from+len(rows)
	}
	return nil
}
