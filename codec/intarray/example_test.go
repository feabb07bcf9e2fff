package intarray_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/samplestore/samplestore/codec/intarray"
)

func Example() {
	ids := make([]int64, 100_000)
	for i := range ids {
		ids[i] = 5_000_000 + 3*int64(i)
	}
	stored := intarray.Encode(ids).Bytes()

	a, err := intarray.Parse(stored)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(a)
	fmt.Println(intarray.Gather[int32](nil, a, []int{99_999, 0}))

	_, err = intarray.Decode[int16](nil, a)
	fmt.Println(errors.Is(err, intarray.ErrOverflow))
	// Output:
	// 100000 integers in 106 bytes (delta)
	// [5299997 5000000] <nil>
	// true
}

func ExampleSumup() {
	ages := []float64{23, 61, math.NaN(), 35, 58}
	edges, err := intarray.FindEdges(ages, 2)
	if err != nil {
		log.Fatal(err)
	}
	gradients, err := intarray.NewGradients([]float64{-1, 2, 0.5, -1, 1}, nil)
	if err != nil {
		log.Fatal(err)
	}
	hist := make([]intarray.Sums, edges.HistogramLen())
	if err := intarray.Sumup(hist, edges.Encode(ages), gradients); err != nil {
		log.Fatal(err)
	}
	fmt.Println(edges, hist)
	// Output: [46.5 +Inf] [{2 -2 2} {2 3 2} {1 0.5 1}]
}
