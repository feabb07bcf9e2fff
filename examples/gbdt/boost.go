package main

import (
	"math"

	"github.com/samplestore/samplestore/codec/intarray"
)

const (
	maxDepth     = 5
	learningRate = 0.15
	minLeafRows  = 20
	l2           = 1
)

// A booster fits log loss. It keeps each row's score rather than the trees.
type booster struct {
	*table
	scores []float64
}

func (b *booster) probability(row int) float64 { return 1 / (1 + math.Exp(-b.scores[row])) }

// grow fits a tree to the training rows, and adds its leaves to the scores of both lists.
func (b *booster) grow(training, heldOut []int, depth int) error {
	residuals, curvatures := make([]float64, len(training)), make([]float64, len(training))
	for i, row := range training {
		p := b.probability(row)
		residuals[i], curvatures[i] = b.labels[row]-p, p*(1-p)
	}
	gradients, err := intarray.NewGradientsAt(training, residuals, curvatures)
	if err != nil {
		return err
	}
	var best split
	if depth > 0 {
		if best, err = b.bestSplit(gradients); err != nil {
			return err
		}
	}
	if best.gain == 0 {
		total := gradients.Total()
		for _, rows := range [][]int{training, heldOut} {
			for _, row := range rows {
				b.scores[row] += learningRate * total.Target / (total.Weight + l2)
			}
		}
		return nil
	}

	trainingSides, err := best.part(training)
	if err != nil {
		return err
	}
	heldOutSides, err := best.part(heldOut)
	for side := 0; side < 2 && err == nil; side++ {
		err = b.grow(trainingSides[side], heldOutSides[side], depth-1)
	}
	return err
}

// A split sends a column's bins up to lastLeft one way, and the rest, missing values too, the other.
type split struct {
	column   intarray.Array
	lastLeft int
	gain     float64
}

func (b *booster) bestSplit(gradients *intarray.Gradients) (best split, err error) {
	for _, hist := range b.hists {
		clear(hist)
	}
	if err := intarray.SumupColumns(b.hists, b.columns, gradients, 0); err != nil {
		return best, err
	}
	fit := func(target, weight float64) float64 { return target * target / (weight + l2) }
	all := gradients.Total()
	for c, hist := range b.hists {
		var left intarray.Sums
		for bin, sums := range hist {
			left = intarray.Sums{Count: left.Count + sums.Count, Target: left.Target + sums.Target, Weight: left.Weight + sums.Weight}
			gain := fit(left.Target, left.Weight) + fit(all.Target-left.Target, all.Weight-left.Weight) - fit(all.Target, all.Weight)
			if gain > best.gain && min(left.Count, all.Count-left.Count) >= minLeafRows {
				best = split{b.columns[c], bin, gain}
			}
		}
	}
	return best, nil
}

func (s split) part(rows []int) (sides [2][]int, err error) {
	bins, err := intarray.Gather[uint8](nil, s.column, rows)
	for i, bin := range bins {
		if int(bin) <= s.lastLeft {
			sides[0] = append(sides[0], rows[i])
		} else {
			sides[1] = append(sides[1], rows[i])
		}
	}
	return sides, err
}
