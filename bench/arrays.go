package main

// The arrays suite measures codec/intarray on one thread.
//
// Sizes: each real column (found through SAMPLESTORE_DATA) against the floor, which is the
// smallest of ML.NET's four forms, worked out from their layouts. The limit for one column is
// 1.05 times the floor plus 128 bytes. The padded matrices are rows of random lengths, cut from the real tokens.
//
// Decoding and encoding: to and from 32-bit values, against ronanh/intcomp and a plain copy.
// Every contestant reuses its output buffer, except that Encode always returns a new array.
// "width" rows are 1 Mi uniform values; real columns are small, and so are in cache for all.
//
// To measure without AVX-512, set GODEBUG=cpu.avx512bw=off.
//
// Random access: reads of random rows, one call each or a Gather of 256, against the same reads
// of a []uint32 of 64 Mi values, which misses the cache. A "chained" row depends on the value
// before it, so each read waits out its miss; in the others misses overlap. Ratios of 0.25 and 0.05
// stand for at most 4 and 20 times the slice's time.
//
// Sumup: counts and target sums of 1 Mi rows in 255 bins, against a C loop over bytes at -O3
// (left out without cgo). Gradients are made once for all columns of a tree node, so they are
// made outside the timing, except in the rows that say "with set-up".

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ronanh/intcomp"

	"github.com/samplestore/samplestore/codec/intarray"
)

func init() { register("arrays", runArrays) }

func runArrays(r *Run) error {
	defer useThreads(1)()
	for _, part := range []func(*Run) error{arraysReal, arraysWidths, arraysAccess, arraysSumup} {
		if err := part(r); err != nil {
			return err
		}
	}
	return nil
}

// arraysRepeat makes a contestant that calls a pass over n values until it has done about total.
func arraysRepeat(name string, target float64, n, total int, pass func() error) Contestant {
	return Contestant{Name: name, Target: target, Run: func() (work int, err error) {
		for ; work < total && err == nil; work += n {
			err = pass()
		}
		return work, err
	}}
}

func arraysGenerate[T any](n int, value func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

func arraysReal(r *Run) error {
	columns, err := arraysRealColumns()
	if err != nil {
		return err
	}
	size := func(row string, ours, floor int, target float64) {
		r.Record(Figures{
			Row: "size, " + row, Unit: "bytes", Ours: float64(ours), LowerIsBetter: true,
			Peer: "ML.NET floor", Theirs: float64(floor), Target: target,
		})
	}
	var adult, adultFloor int
	for _, c := range slices.Concat(columns, arraysPadded(columns)) {
		ours, floor := intarray.Encode(c.values).Size(), arraysFloor(c.values)
		target := float64(floor) / (1.05*float64(floor) + 128)
		if strings.HasSuffix(c.name, "rows") {
			target = 2
		}
		size(c.name, ours, floor, target)
		if strings.HasPrefix(c.name, "adult") {
			adult, adultFloor = adult+ours, adultFloor+floor
		}
	}
	if adult > 0 {
		size("adult, seven columns", adult, adultFloor, 1.08)
	}
	for _, c := range columns {
		if err := arraysDecode(r, c.name, c.values, 2, 0); err != nil {
			return err
		}
	}
	for _, c := range columns {
		if err := arraysEncode(r, c.name, c.values); err != nil {
			return err
		}
	}
	return nil
}

func arraysWidths(r *Run) error {
	random := rand.New(rand.NewPCG(1, 1))
	for width := 1; width <= 24; width++ {
		name := fmt.Sprintf("width %d", width)
		if !r.Wants("decode, "+name, "encode, "+name) {
			continue
		}
		values := arraysGenerate(r.Scaled(1<<20), func(int) uint32 { return random.Uint32() >> (32 - width) })
		if err := arraysDecode(r, name, values, 5, 0.5); err != nil {
			return err
		}
		if width%8 == 3 {
			if err := arraysEncode(r, name, values); err != nil {
				return err
			}
		}
	}
	return nil
}

func arraysDecode(r *Run, name string, values []uint32, overIntcomp, overCopy float64) error {
	a, theirs := intarray.Encode(values), intcomp.CompressUint32(values, nil)
	out := make([]uint32, len(values), len(values)+1) // intcomp reallocates without room to spare
	contestant := func(name string, target float64, pass func() error) Contestant {
		c := arraysRepeat(name, target, len(values), r.Scaled(32<<20), pass)
		c.Before = func() error { clear(out); return nil }
		c.After = func() error {
			if !slices.Equal(values, out) {
				return errors.New("wrong values")
			}
			return nil
		}
		return c
	}
	peers := []Contestant{contestant("intcomp", overIntcomp, func() error { intcomp.UncompressUint32(theirs, out[:0]); return nil })}
	if overCopy > 0 {
		peers = append(peers, contestant("copy", overCopy, func() error { copy(out, values); return nil }))
	}
	ours := contestant("", 0, func() error { _, err := intarray.Decode(out[:0], a); return err })
	return r.Compare(Comparison{Row: "decode, " + name, Unit: "values", Ours: ours, Peers: peers})
}

func arraysEncode(r *Run, name string, values []uint32) error {
	var out []uint32
	total := r.Scaled(16 << 20)
	return r.Compare(Comparison{
		Row: "encode, " + name, Unit: "values",
		Ours: arraysRepeat("", 0, len(values), total, func() error { intarray.Encode(values); return nil }),
		Peers: []Contestant{arraysRepeat("intcomp", 0.5, len(values), total, func() error {
			out = intcomp.CompressUint32(values, out[:0])
			return nil
		})},
	})
}

func arraysAccess(r *Run) error {
	random := rand.New(rand.NewPCG(1, 2))
	rarely := func(oneIn int, rare, common uint32) uint32 {
		if random.IntN(oneIn) == 0 {
			return rare
		}
		return common
	}
	var last uint32
	for _, c := range []struct {
		form  intarray.Form
		value func(i int) uint32
	}{
		{intarray.Dense, func(int) uint32 { return random.Uint32N(1 << 13) }},
		{intarray.Sparse, func(int) uint32 { return rarely(10, random.Uint32N(1<<13), 0) }},
		{intarray.RunLength, func(int) uint32 { last = rarely(20, random.Uint32N(1<<13), last); return last }},
		{intarray.Segmented, func(i int) uint32 { return random.Uint32N(4 << (i >> 7 % 16)) }},
		{intarray.Patched, func(int) uint32 { return rarely(20, random.Uint32N(1<<20), random.Uint32N(256)) }},
		{intarray.Padded, func(i int) uint32 {
			if i%128 == 0 {
				last = 8 + random.Uint32N(120)
			}
			if uint32(i%128) >= last {
				return 0
			}
			return 1 + random.Uint32N(30_000)
		}},
		{intarray.Delta, func(int) uint32 { last += uint32(random.ExpFloat64() * 20); return last }},
	} {
		if !r.Wants("At, "+c.form.String()+", chained", "At, "+c.form.String()+", independent", "Gather, "+c.form.String()) {
			continue
		}
		values := arraysGenerate(r.Scaled(64<<20), c.value)
		rows := arraysGenerate(r.Scaled(1<<20), func(int) int { return random.IntN(len(values)) })
		if err := arraysAccessForm(r, intarray.EncodeAs(values, c.form), values, rows); err != nil {
			return err
		}
	}
	return nil
}

func arraysAccessForm(r *Run, a intarray.Array, values []uint32, rows []int) error {
	target := 1.0 / 20
	if a.Form() == intarray.Dense {
		target = 1.0 / 4
	}
	compare := func(row string, ours, slice func() (uint32, error)) error {
		want, _ := slice()
		contestant := func(name string, read func() (uint32, error)) Contestant {
			return Contestant{Name: name, Target: target, Run: func() (int, error) {
				sum, err := read()
				if err == nil && sum != want {
					err = errors.New("wrong values")
				}
				return len(rows), err
			}}
		}
		row = fmt.Sprintf(row, a.Form())
		return r.Compare(Comparison{Row: row, Repeats: 3, Ours: contestant("", ours), Peers: []Contestant{contestant("slice", slice)}})
	}
	slice := func() (sum uint32, _ error) {
		for _, row := range rows {
			sum += values[row]
		}
		return sum, nil
	}
	at := func() (sum uint32, _ error) {
		for _, row := range rows {
			v, err := intarray.At[uint32](a, row)
			if err != nil {
				return 0, err
			}
			sum += v
		}
		return sum, nil
	}
	gather := func() (sum uint32, err error) {
		var got []uint32
		for batch := range slices.Chunk(rows, 256) {
			if got, err = intarray.Gather(got[:0], a, batch); err != nil {
				return 0, err
			}
			for _, v := range got {
				sum += v
			}
		}
		return sum, nil
	}
	chainedSlice := func() (v uint32, _ error) {
		for _, row := range rows {
			v = values[row&^int(v&1)]
		}
		return v, nil
	}
	chainedAt := func() (v uint32, err error) {
		for _, row := range rows {
			if v, err = intarray.At[uint32](a, row&^int(v&1)); err != nil {
				break
			}
		}
		return v, err
	}
	return errors.Join(
		compare("At, %s, chained", chainedAt, chainedSlice),
		compare("At, %s, independent", at, slice),
		compare("Gather, %s", gather, slice))
}
