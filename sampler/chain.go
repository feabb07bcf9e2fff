package sampler

import (
	"fmt"
	"reflect"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// maxLinks bounds the orders of a Chain.
const maxLinks = 32

// A Chain runs each order over the output of the one before it, epoch by epoch, as if that output
// were the data. Chain{List{Rows: rows}, Shuffle{}} shuffles a list, and
// Chain{Shuffle{}, Sequential{Count: 100}} takes a different 100 rows each epoch.
type Chain []Order

func (Chain) kind() string { return "chain" }

// linksOf returns the orders that make up o, with no chains or pointers among them.
func linksOf(o Order) []Order {
	if v := reflect.ValueOf(o); v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return []Order{nil}
		}
		o, _ = v.Elem().Interface().(Order)
	}
	chain, ok := o.(Chain)
	if !ok {
		return []Order{o}
	}
	var links []Order
	for _, link := range chain {
		links = append(links, linksOf(link)...)
	}
	return links
}

func joinLinks(links []Order) Order {
	if len(links) == 1 {
		return links[0]
	}
	return Chain(links)
}

func (c Chain) bind(data Data, k random.Key) (plan, error) {
	links := linksOf(c)
	if len(links) == 0 {
		return plan{}, errNoOrder
	}
	if len(links) > maxLinks {
		return plan{}, errs.Invalidf("the chain has %d orders; use at most %d", len(links), maxLinks)
	}
	p, err := bind(links[0], data, k)
	base := &columns{Data: data}
	for i, link := range links[1:] {
		if err != nil {
			break
		}
		p, err = chainPlan(p, link, base, k.Child(-3-i))
	}
	return p, err
}

// chained walks one order over the output of another.
type chained struct {
	order  Order
	key    random.Key
	input  output
	outer  plan
	epoch  int // the one that input and outer are for, or -1
	direct bool
}

func chainPlan(inner plan, o Order, base *columns, k random.Key) (plan, error) {
	c := &chained{order: o, key: k, input: output{plan: inner, base: base}, epoch: -1}
	_, c.direct = o.(Sequential)
	if err := c.rebind(0); err != nil {
		return plan{}, err
	}
	p := c.outer
	p.walker = c
	p.uneven = inner.uneven || p.byLabels && !inner.static
	p.static = p.static && inner.static
	return p, nil
}

// rebind moves the input to an epoch, and binds the order again if what it saw has changed.
func (c *chained) rebind(epoch int) error {
	if c.epoch == epoch || c.epoch >= 0 && c.input.plan.static {
		return nil
	}
	stale := c.epoch < 0 || c.input.inspected || c.input.plan.uneven
	c.epoch = -1
	if err := c.input.enter(epoch); err != nil {
		return err
	}
	if stale {
		outer, err := bind(c.order, &c.input, c.key)
		if err != nil {
			return fmt.Errorf("%s over epoch %d of the order before it: %w", describeOrder(c.order), epoch, err)
		}
		c.outer = outer
	}
	c.epoch = epoch
	return nil
}

func (c *chained) enter(epoch int) (int, error) {
	if err := c.rebind(epoch); err != nil {
		return 0, err
	}
	return c.outer.enter(epoch)
}

func (c *chained) fill(dst []int, offset int) error {
	if err := c.outer.fill(dst, offset); err != nil {
		return err
	}
	if c.direct { // the places are a run, so the input needs no table
		return c.input.plan.fill(dst, dst[0])
	}
	rows, err := c.input.table()
	if err != nil {
		return err
	}
	for i, place := range dst {
		dst[i] = rows[place]
	}
	return nil
}

func (c *chained) readAhead(dst *Ahead) {
	if c.direct {
		readAhead(dst, c.input.plan.walker)
	}
}

// columns keeps the labels and sample counts of data once they have been read.
type columns struct {
	Data
	labels  []int32
	samples []uint32
}

// output is one epoch of an order, as Data.
type output struct {
	plan      plan
	base      *columns
	length    int
	rows      []int // empty until asked for
	inspected bool  // an order has asked for more than the length
}

func (o *output) enter(epoch int) (err error) {
	o.rows = o.rows[:0]
	o.length, err = o.plan.enter(epoch)
	return err
}

func (o *output) table() ([]int, error) {
	if len(o.rows) > 0 {
		return o.rows, nil
	}
	if o.length > maxTabled {
		return nil, errs.Invalidf("an order that feeds another has %d rows an epoch; give it a count of at most %d", o.length, maxTabled)
	}
	rows := resize(o.rows, o.length)
	for from := 0; from < len(rows); from += fillSize {
		if err := o.plan.fill(rows[from:min(from+fillSize, len(rows))], from); err != nil {
			return nil, err
		}
	}
	o.rows = rows
	return rows, nil
}

func (o *output) Len() int { return o.length }

func (o *output) Classes() ([]string, error) { return o.base.Classes() }

func (o *output) ClassOrder() ([]int32, error) {
	if renumbered, ok := o.base.Data.(Renumbered); ok {
		return renumbered.ClassOrder()
	}
	return nil, nil
}

func (o *output) ReadClasses(dst []int32, from int) error {
	return readThrough(o, dst, from, &o.base.labels, o.base.ReadClasses)
}

func (o *output) ReadSamples(dst []uint32, from int) error {
	return readThrough(o, dst, from, &o.base.samples, o.base.ReadSamples)
}

// readThrough reads a column of the underlying data in the sequence of the output.
func readThrough[T any](o *output, dst []T, from int, column *[]T, read func([]T, int) error) error {
	o.inspected = true
	rows, err := o.table()
	if err != nil {
		return err
	}
	if *column == nil {
		all := make([]T, o.base.Len())
		if err := read(all, 0); err != nil {
			return err
		}
		*column = all
	}
	for i := range dst {
		dst[i] = (*column)[rows[from+i]]
	}
	return nil
}

// Chunks cuts the output into runs as long as the data's mean chunk.
func (o *output) Chunks() ([]Chunk, error) {
	stored, err := o.base.Chunks()
	if err != nil {
		return nil, err
	}
	size := (o.base.Len()-1)/max(len(stored), 1) + 1
	var chunks []Chunk
	var samples []uint32
	for first := 0; first < o.length; first += size {
		chunk := Chunk{First: first, Rows: min(size, o.length-first)}
		samples = resize(samples, chunk.Rows)
		if err := o.ReadSamples(samples, first); err != nil {
			return nil, err
		}
		for _, n := range samples {
			chunk.Samples += int(n)
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}
