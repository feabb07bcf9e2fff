package sampler_test

import (
	"fmt"
	"log"

	"github.com/samplestore/samplestore/sampler"
)

// Rank 1 of 2 reads from step 1 to the end of an epoch whose last batch is padded.
func ExampleStream_Seek() {
	spec := sampler.Spec{Order: sampler.Sequential{}, Batch: 4, Epochs: 1, Last: sampler.Pad}
	stream, err := sampler.New(spec, sampler.Rows(11))
	if err != nil {
		log.Fatal(err)
	}
	at, err := stream.Seek(1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(spec)
	var draw sampler.Draw
	for {
		next, ok := stream.Next(&draw, at, sampler.Shard{Rank: 1, World: 2})
		if !ok {
			break
		}
		fmt.Println("step", at.Step, "rows", draw.Rows, "padding", draw.Padding)
		at = next
	}
	// Output:
	// sequential batch=4 epochs=1 last=pad
	// step 1 rows [6 7] padding 0
	// step 2 rows [10 0] padding 1
}
