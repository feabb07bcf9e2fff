package sampler_test

import (
	"encoding/json"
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

func ExampleSpec() {
	var spec sampler.Spec
	text := `{"order": [{"shuffle": {"count": 1000}}, {"pk": {"p": 8, "k": 4}}], "seed": 7}`
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		log.Fatal(err)
	}
	fmt.Println(spec)
	// Output: shuffle(count=1000) | pk(p=8 k=4) seed=7
}

// Rows 0 to 99 are the first part. Rows 100 and 101 are the second, which starts again when it runs out.
func ExampleMix() {
	data, err := sampler.Mix(sampler.Part{Data: sampler.Rows(100), Weight: 2}, sampler.Part{Data: sampler.Rows(2), Weight: 1})
	if err != nil {
		log.Fatal(err)
	}
	stream, err := sampler.New(sampler.Spec{Order: sampler.Sequential{}, Batch: 9}, data)
	if err != nil {
		log.Fatal(err)
	}
	var draw sampler.Draw
	stream.Next(&draw, sampler.Position{}, sampler.Shard{})
	fmt.Println(draw.Rows)
	// Output: [0 100 1 2 101 3 4 100 5]
}
