package sampler

import (
	"cmp"
	"sort"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// Sequential takes the rows in their own order.
type Sequential struct {
	Start int `json:"start,omitempty"` // the first row
	Count int `json:"count,omitempty"` // at most this many rows an epoch; 0 means all
}

func (Sequential) kind() string { return "sequential" }

func (o Sequential) bind(data Data, _ random.Key) (plan, error) {
	if o.Start < 0 || o.Start >= data.Len() {
		return plan{}, errs.Invalidf("sequential start is %d; give a row from 0 to %d", o.Start, data.Len()-1)
	}
	length, err := capped(o, o.Count, data.Len()-o.Start)
	return plan{walker: &sequentialWalker{data: data, start: o.Start, length: length}, length: length, static: true}, err
}

type sequentialWalker struct {
	data          Data
	start, length int

	last      int     // the last row yielded
	chunks    []Chunk // nil until readAhead needs them
	announced Chunk   // the one that readAhead last saw in use
}

func (w *sequentialWalker) enter(int) (int, error) { return w.length, nil }

func (w *sequentialWalker) fill(dst []int, offset int) error {
	count(dst, w.start+offset)
	w.last = w.start + offset + len(dst) - 1
	return nil
}

func (w *sequentialWalker) readAhead(dst *Ahead) {
	end := w.announced.First + w.announced.Rows
	if w.announced.First <= w.last && w.last < end {
		return
	}
	if w.chunks == nil {
		w.chunks, _ = w.data.Chunks() // rows can be read without them
	}
	i := sort.Search(len(w.chunks), func(i int) bool { return w.last < w.chunks[i].First+w.chunks[i].Rows })
	if i == len(w.chunks) {
		w.announced = Chunk{Rows: w.data.Len()}
		return
	}
	dst.Moved, w.announced = true, w.chunks[i]
	if end == 0 || w.announced.First != end {
		dst.Now = append(dst.Now, w.announced)
	}
	if i+1 < len(w.chunks) && w.chunks[i+1].First < w.start+w.length {
		dst.Soon = append(dst.Soon, w.chunks[i+1])
	}
}

// Shuffle takes each row once an epoch, in a uniformly random order. It keeps no table.
type Shuffle struct {
	Count int  `json:"count,omitempty"` // at most this many rows an epoch; 0 means all
	Once  bool `json:"once,omitempty"`  // repeat the first epoch instead of shuffling again
}

func (Shuffle) kind() string { return "shuffle" }

func (o Shuffle) bind(data Data, k random.Key) (plan, error) {
	rows := data.Len()
	length, err := capped(o, o.Count, rows)
	p := pointwisePlan(length, k, func(places []int, epoch random.Key) error {
		if o.Once {
			epoch = k.Child(0)
		}
		permute(places, rows, epoch)
		return nil
	})
	p.static = o.Once
	return p, err
}

// Random draws rows uniformly and independently, so with replacement.
type Random struct {
	Count int `json:"count,omitempty"` // draws an epoch; 0 means as many as there are rows
}

func (Random) kind() string { return "random" }

func (o Random) bind(data Data, k random.Key) (plan, error) {
	rows := data.Len()
	length, err := capped(o, cmp.Or(o.Count, rows), maxLength)
	return pointwisePlan(length, k, func(places []int, epoch random.Key) error {
		for i, place := range places {
			places[i] = random.Below(epoch.Word(uint64(place)), rows)
		}
		return nil
	}), err
}

// List takes the given rows in the given order. They may repeat.
type List struct {
	Rows []int `json:"rows,omitempty"` // must not change while a Stream uses it
}

func (List) kind() string { return "list" }

func (o List) bind(data Data, k random.Key) (plan, error) {
	if len(o.Rows) == 0 {
		return plan{}, errs.Invalidf("the list is empty; give at least one row")
	}
	rows := data.Len()
	for i, row := range o.Rows {
		if row < 0 || row >= rows {
			return plan{}, errs.Invalidf("item %d of the list is %d; give rows from 0 to %d", i, row, rows-1)
		}
	}
	p := pointwisePlan(len(o.Rows), k, func(places []int, _ random.Key) error {
		for i, place := range places {
			places[i] = o.Rows[place]
		}
		return nil
	})
	p.static = true
	return p, nil
}
