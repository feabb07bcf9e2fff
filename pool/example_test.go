package pool_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/samplestore/samplestore/pool"
)

func Example() {
	p := pool.New(64 << 20)
	for depth := 61; depth <= 64; depth++ { // nearby shapes share one allocation
		volume, err := pool.Get[float32](p, 64, 64, depth)
		if err != nil {
			log.Fatal(err)
		}
		volume.Data()[0] = 1
		volume.Release()
	}
	fmt.Println(p.Stats().Hits, "hits;", p.Stats())
	// Output: 3 hits; 1.0 MiB in 1 buffers, 1.0 MiB idle in 1
}

func ExampleNew() {
	p := pool.New(1 << 20)
	held, _ := pool.Get[byte](p, 1<<20)
	_, err := pool.Get[byte](p, 1)
	fmt.Println(errors.Is(err, pool.ErrBudget))

	held.Release()
	_, err = pool.Get[byte](p, 1)
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}

func ExampleGetSpectrum() {
	p := pool.New(1 << 20)
	volume, _ := pool.Get[float64](p, 4, 6, 9)
	spectrum, _ := pool.GetSpectrum[complex128](p, volume.Shape()...)
	product, _ := pool.GetLike[complex128](p, spectrum)
	fmt.Println(spectrum.Shape(), product.Shape())
	// Output: [4 6 5] [4 6 5]
}
