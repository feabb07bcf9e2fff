package sampler

import (
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// ErrInvalid marks a spec, position or shard that is impossible, in itself or for the data.
var ErrInvalid = errs.ErrInvalid

var errNoOrder = errs.Invalidf("no order is given; use Shuffle{}, for example")

// An Order says which rows make an epoch, and in what sequence. This package has all of them.
type Order interface {
	// kind is the order's name in JSON and in print.
	kind() string
	// bind checks the order against data, which has at least one row.
	bind(data Data, k random.Key) (plan, error)
}

// A plan is an order bound to data.
type plan struct {
	walker
	length   int  // rows in epoch 0
	byLabels bool // the length depends on the data's labels
	uneven   bool // other epochs may have other lengths
	static   bool // all epochs are the same
	group    int  // rows that must stay on one rank, or 0
	batch    int  // rows that must stay in one batch, or 0
}

// A walker gives random access to the epochs of an order.
type walker interface {
	// enter makes an epoch the current one and returns its length.
	enter(epoch int) (int, error)
	// fill sets dst to the rows of the current epoch that start at offset.
	fill(dst []int, offset int) error
}

// A readAheader is a walker that knows which chunks it needs next.
type readAheader interface {
	// readAhead adds to dst what has changed since the last call.
	readAhead(dst *Ahead)
}

func readAhead(dst *Ahead, w walker) {
	if w, ok := w.(readAheader); ok {
		w.readAhead(dst)
	}
}

// mixed is a Mixture, or Data that embeds one.
type mixed interface {
	bindParts(o Order, k random.Key) (plan, error)
}

// bind checks what all orders need, and binds o to data, or to each part of a mixture.
func bind(o Order, data Data, k random.Key) (plan, error) {
	switch {
	case o == nil:
		return plan{}, errNoOrder
	case data == nil || data.Len() < 1:
		return plan{}, errs.Invalidf("the data has no rows; add some, or widen the subset")
	case data.Len() > maxLength:
		return plan{}, errs.Invalidf("the data has %d rows; use at most %d", data.Len(), maxLength)
	}
	if m, ok := data.(mixed); ok {
		return m.bindParts(o, k)
	}
	return o.bind(data, k)
}

// pointwise is the walker of an order in which each place of an epoch stands alone.
type pointwise struct {
	length int
	root   random.Key
	epoch  random.Key
	pick   picker
}

// A picker replaces a run of places in an epoch, never an empty one, by their rows.
type picker func(places []int, epoch random.Key) error

func pointwisePlan(length int, k random.Key, pick picker) plan {
	return plan{walker: &pointwise{length: length, root: k, pick: pick}, length: length}
}

func (p *pointwise) enter(epoch int) (int, error) {
	p.epoch = p.root.Child(epoch)
	return p.length, nil
}

func (p *pointwise) fill(dst []int, offset int) error {
	count(dst, offset)
	return p.pick(dst, p.epoch)
}

// count sets dst to from, from+1, and so on.
func count(dst []int, from int) {
	for i := range dst {
		dst[i] = from + i
	}
}

// resize returns s with length n and unspecified contents.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, max(n, 2*cap(s)))
	}
	return s[:n]
}

// capped applies an order's Count, of which 0 means all, to the rows that it has.
func capped(o Order, count, rows int) (int, error) {
	if count < 0 {
		return 0, errs.Invalidf("%s count is %d; give a positive count, or 0 for the default", o.kind(), count)
	}
	if count == 0 {
		return rows, nil
	}
	return min(count, rows), nil
}
