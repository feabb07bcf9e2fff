package columnar_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
	_ "github.com/samplestore/samplestore/store/ingest/columnar"
)

// arrowStream stands in for a Parquet or Arrow file of two rows.
func arrowStream() *bytes.Buffer {
	text := arrow.BinaryTypes.String
	schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: text}, {Name: "intent", Type: text}}, nil)
	rows := `[{"text": "play some jazz", "intent": "music"}, {"text": "is it raining", "intent": "weather"}]`
	table, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	w := ipc.NewWriter(&file, ipc.WithSchema(schema))
	if err := errors.Join(w.Write(table), w.Close()); err != nil {
		log.Fatal(err)
	}
	return &file
}

func Example() {
	options := &ingest.Options{Data: "text", Label: "intent", Stdin: arrowStream()}
	err := ingest.Read(context.Background(), []string{"-"}, options, func(seq store.Sequence) error {
		fmt.Printf("%s: %s\n", seq.Label, seq.Data)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// music: play some jazz
	// weather: is it raining
}
