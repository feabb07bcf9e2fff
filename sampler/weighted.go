package sampler

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// Weighted draws rows in proportion to weights, given by row or by class. Weights need not sum to
// anything, and a weight of 0 is never drawn.
type Weighted struct {
	// Rows has a weight for each row.
	Rows []float64 `json:"rows,omitempty"`
	// Classes has a weight for each label: the class's share of the draws, whatever its size.
	// Rows without a label are never drawn.
	Classes map[string]float64 `json:"classes,omitempty"`
	// Balanced gives a weight of 1 to each class that Classes does not name.
	Balanced bool `json:"balanced,omitempty"`
	// Distinct draws without replacement: each draw is among the rows that the epoch has not had.
	Distinct bool `json:"distinct,omitempty"`
	// Count is the number of draws an epoch. By default it is the number of rows, or with Distinct
	// the number that can be drawn.
	Count int `json:"count,omitempty"`
}

func (Weighted) kind() string { return "weighted" }

func (o Weighted) bind(data Data, k random.Key) (plan, error) {
	if byClass := len(o.Classes) > 0 || o.Balanced; byClass == (len(o.Rows) > 0) {
		return plan{}, errs.Invalidf("weighted needs one kind of weights; give them by row, or by class, or ask for balanced classes")
	}
	length, err := capped(o, cmp.Or(o.Count, data.Len()), maxLength)
	if err != nil {
		return plan{}, err
	}
	if len(o.Rows) > 0 {
		return o.bindRows(data, k, length)
	}
	return o.bindClasses(data, k, length)
}

func (o Weighted) checkRows(rows int) error {
	if len(o.Rows) != rows {
		return errs.Invalidf("there are %d weights for %d rows; give one for each row", len(o.Rows), rows)
	}
	return nil
}

func (o Weighted) bindRows(data Data, k random.Key, length int) (plan, error) {
	if err := o.checkRows(data.Len()); err != nil {
		return plan{}, err
	}
	if err := checkTabled(o, data.Len()); err != nil {
		return plan{}, err
	}
	if err := checkWeights(o.Rows, func(i int) string { return fmt.Sprint("row ", i) }); err != nil {
		return plan{}, err
	}
	if o.Distinct {
		entrants := make([]entrant, 0, len(o.Rows))
		for row, weight := range o.Rows {
			if weight > 0 {
				entrants = append(entrants, entrant{uint32(row), logWeight(weight)})
			}
		}
		return racePlan(entrants, o.Count, k)
	}
	table := newAliasTable(o.Rows)
	return pointwisePlan(length, k, func(places []int, epoch random.Key) error {
		table.draw(places, epoch)
		return nil
	}), nil
}

func (o Weighted) bindClasses(data Data, k random.Key, length int) (plan, error) {
	lists, err := readClassLists(o, data)
	if err != nil {
		return plan{}, err
	}
	weights, err := o.classWeights(lists)
	if err != nil {
		return plan{}, err
	}
	if o.Distinct {
		return o.raceClasses(lists, weights, k)
	}
	table := newAliasTable(weights)
	var places []int
	return pointwisePlan(length, k, func(run []int, epoch random.Key) error {
		offset, within := run[0], epoch.Child(1)
		table.draw(run, epoch.Child(0))
		places = resize(places, len(run))
		for i, class := range run {
			first, size := lists.span(class)
			places[i] = first + random.Below(within.Word(uint64(offset+i)), size)
		}
		lists.gather(run, places)
		return nil
	}), nil
}

func (o Weighted) classWeights(lists *classLists) ([]float64, error) {
	unmatched := maps.Clone(o.Classes)
	for _, label := range lists.absent {
		if weight := o.Classes[label]; !isWeight(weight) {
			return nil, badWeight(fmt.Sprintf("class %q", label), weight)
		}
		delete(unmatched, label)
	}
	weights := make([]float64, lists.len())
	unweighted := -1
	for class, label := range lists.labels {
		weight, ok := o.Classes[label]
		if !ok {
			weight, unweighted = 1, class
		}
		weights[class] = weight
		delete(unmatched, label)
	}
	if len(unmatched) > 0 {
		return nil, noSuchLabel(unmatched)
	}
	if unweighted >= 0 && !o.Balanced {
		return nil, errs.Invalidf("class %q has no weight; give it one, 0 to leave it out, or set balanced to give the others 1", lists.labels[unweighted])
	}
	return weights, checkWeights(weights, func(i int) string { return fmt.Sprintf("class %q", lists.labels[i]) })
}

func noSuchLabel(unmatched map[string]float64) error {
	return errs.Invalidf("there is a weight for %q, which is no label of the data; check its spelling", slices.Min(slices.Collect(maps.Keys(unmatched))))
}

// raceClasses divides each class's weight among its rows.
func (o Weighted) raceClasses(lists *classLists, weights []float64, k random.Key) (plan, error) {
	rows := lists.rows
	entrants := make([]entrant, 0, len(rows))
	for class, weight := range weights {
		if weight > 0 {
			first, size := lists.span(class)
			each := logWeight(weight) - logWeight(float64(size))
			for _, row := range rows[first:][:size] {
				entrants = append(entrants, entrant{row, each})
			}
		}
	}
	p, err := racePlan(entrants, o.Count, k)
	p.byLabels = o.Count == 0
	return p, err
}

func isWeight(weight float64) bool { return weight >= 0 && weight <= math.MaxFloat64 }

func badWeight(of string, weight float64) error {
	return errs.Invalidf("the weight of %s is %v; give a finite number, 0 or more", of, weight)
}

// checkWeights refuses weights from which nothing can be drawn.
func checkWeights(weights []float64, name func(i int) string) error {
	positive := false
	for i, weight := range weights {
		if !isWeight(weight) {
			return badWeight(name(i), weight)
		}
		positive = positive || weight > 0
	}
	if !positive {
		return errs.Invalidf("all weights are 0; make at least one positive")
	}
	return nil
}

// wholeWeights scales checked weights by a power of two, which is exact on every CPU, and rounds
// them down. Their sum is then positive and below 2^62.
func wholeWeights(weights []float64) (whole []uint64, sum uint64) {
	_, largest := math.Frexp(slices.Max(weights))
	_, room := math.Frexp(float64(len(weights)))
	whole = make([]uint64, len(weights))
	for i, weight := range weights {
		whole[i] = uint64(math.Ldexp(weight, 62-room-largest))
		sum += whole[i]
	}
	return whole, sum
}
