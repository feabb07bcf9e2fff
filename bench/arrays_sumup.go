package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/samplestore/samplestore/codec/intarray"
)

// arraysLoop is the C histogram loop, if cgo is on. A nil rows stands for all.
var arraysLoop func(counts []int32, sums []float64, bins []uint8, rows []int32, targets []float64)

type arraysSumupCase struct {
	bins, zeros, listed int // the last two in percent
	setUp               bool
	target              float64
}

func (c arraysSumupCase) row() string {
	row := fmt.Sprintf("Sumup, %d uniform bins", c.bins)
	if c.zeros > 0 {
		row = fmt.Sprintf("Sumup, %d%% zeros", c.zeros)
	}
	if c.listed < 100 {
		row += fmt.Sprintf(", %d%% of rows", c.listed)
	}
	if c.setUp {
		row += ", with set-up"
	}
	return row
}

func arraysSumup(r *Run) error {
	cases := []arraysSumupCase{
		{255, 0, 100, false, 1.5}, {63, 0, 100, false, 1.5}, {15, 0, 100, false, 1.5},
		{255, 90, 100, false, 3}, {255, 99, 100, false, 20},
	}
	for _, zeros := range []int{0, 90, 99} {
		cases = append(cases,
			arraysSumupCase{255, zeros, 100, true, 0}, arraysSumupCase{255, zeros, 50, false, 0}, arraysSumupCase{255, zeros, 5, false, 0})
	}
	for _, c := range cases {
		if !r.Wants(c.row()) {
			continue
		}
		if err := c.compare(r); err != nil {
			return err
		}
	}
	return nil
}

func (c arraysSumupCase) compare(r *Run) error {
	random := rand.New(rand.NewPCG(1, 3))
	bins := arraysGenerate(r.Scaled(1<<20), func(int) uint8 {
		if random.IntN(100) < c.zeros {
			return 0
		}
		return uint8(random.IntN(c.bins))
	})
	var rows []int
	for row := range bins {
		if row == 0 || random.IntN(100) < c.listed {
			rows = append(rows, row)
		}
	}
	targets := arraysGenerate(len(rows), func(int) float64 { return random.NormFloat64() })
	var rows32 []int32
	prepare := func() (*intarray.Gradients, error) { return intarray.NewGradients(targets, nil) }
	if c.listed < 100 {
		rows32 = arraysGenerate(len(rows), func(i int) int32 { return int32(rows[i]) })
		prepare = func() (*intarray.Gradients, error) { return intarray.NewGradientsAt(rows, targets, nil) }
	}
	g, err := prepare()
	if err != nil {
		return err
	}

	a, hist, total := intarray.Encode(bins), make([]intarray.Sums, c.bins), r.Scaled(32<<20)
	ours := func() (err error) {
		if c.setUp {
			if g, err = prepare(); err != nil {
				return err
			}
		}
		clear(hist)
		return intarray.Sumup(hist, a, g)
	}
	comparison := Comparison{Row: c.row(), Unit: "rows", Ours: arraysRepeat("", 0, len(rows), total, ours)}
	if arraysLoop != nil {
		counts, sums := make([]int32, c.bins), make([]float64, c.bins)
		loop := func() error {
			clear(counts)
			clear(sums)
			arraysLoop(counts, sums, bins, rows32, targets)
			return nil
		}
		if err := errors.Join(ours(), loop()); err != nil {
			return err
		}
		for i, bin := range hist {
			if bin.Count != int(counts[i]) || math.Abs(bin.Target-sums[i]) > 1e-6 {
				return fmt.Errorf("%s: bin %d differs from the C loop's", c.row(), i)
			}
		}
		comparison.Peers = []Contestant{arraysRepeat("C loop", c.target, len(rows), total, loop)}
	}
	return r.Compare(comparison)
}
