package intarray

import (
	"math/rand/v2"
	"slices"
)

var allForms = []Form{Auto, Dense, Sparse, RunLength, Segmented, Patched, Delta, Padded}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

func generate[T any](n int, value func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// randomLength favours the lengths at which vectors, tiles and blocks end.
func randomLength(r *rand.Rand) int {
	edges := []int{1, 8, 64, 512, stagedRows, tileRows, blockRows, 2 * blockRows}
	if r.IntN(2) == 0 {
		return edges[r.IntN(len(edges))] + r.IntN(3) - 1
	}
	return r.IntN(3000)
}

// randomColumn strings together stretches of the kinds of data that the forms are made for.
func randomColumn[T Integer](r *rand.Rand, n int) []T {
	values := make([]T, 0, n)
	for len(values) < n {
		wide, narrow := lowMask(uint8(r.IntN(8*sizeOf[T]()+1))), lowMask(uint8(r.IntN(7)))
		base := []uint64{0, r.Uint64(), -wide / 2, 1 << (8*sizeOf[T]() - 1)}[r.IntN(4)]
		rare, kind, v := 1<<r.IntN(11), r.IntN(7), base
		padding := false
		for range min(n-len(values), 1+r.IntN(3*n)) {
			event := r.IntN(rare) == 0
			switch {
			case kind == 6:
				if padding = padding != event; padding {
					v = base
				} else {
					v = base + r.Uint64()&wide
				}
			case kind == 0, kind <= 3 && event:
				v = base + r.Uint64()&wide - wide/2
			case kind == 1:
				v = base
			case kind == 2:
				v = base + r.Uint64()&narrow
			case kind >= 4 && event:
				v += r.Uint64()&wide - wide/2
			case kind == 4:
				v += r.Uint64() & narrow
			case kind == 5:
				v += narrow
			}
			values = append(values, T(v))
		}
	}
	return values
}

// randomRows returns an ascending share of n rows.
func randomRows(r *rand.Rand, n int, share float64) []int {
	rows := generate(n, func(i int) int { return i })
	return slices.DeleteFunc(rows, func(int) bool { return r.Float64() >= share })
}

func pick[T any](values []T, rows []int) []T {
	return generate(len(rows), func(i int) T { return values[rows[i]] })
}
