package serve

import (
	"bytes"
	"cmp"
	"io"
	"runtime"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/store"
)

// A reservoir has its samples as they are stored. The client encodes and decodes them.
type reservoir = store.Reservoir[[]byte]

type reservoirArgs struct {
	Name string `json:"name"`
	// Codec, if empty, is the saved reservoir's, or bytes for a new one.
	Codec string `json:"codec"`
	store.ReservoirOptions
}

func openReservoir(c *conn, s *servedStore, args reservoirArgs) (any, error) {
	saved, _ := s.ReservoirStats(args.Name) // opening reports what is wrong
	raw := codec.Raw{Stored: cmp.Or(args.Codec, saved.Codec, codec.Bytes{}.Name())}
	r, err := store.OpenReservoir(s.Store, args.Name, raw, args.ReservoirOptions)
	if err != nil {
		return nil, err
	}
	return map[string]any{"handle": c.handles.add(r), "codec": raw.Stored}, nil
}

func reservoirStats(_ *conn, r *reservoir, _ none) (any, error) { return r.Stats(), nil }

type addArgs struct {
	layout
	// Streamed is the size of the samples, if they come as an input and not in the body.
	Streamed int `json:"streamed"`
}

func addSamples(c *conn, r *reservoir, args addArgs) (any, error) {
	whole := c.body
	if args.Streamed > 0 {
		defer runtime.GC() // or the heap would grow to twice the batch, and each new page is slow to touch
		whole = wire.Body{Data: make([]byte, args.Streamed), Record: bytes.Clone(whole.Record)}
		if _, err := io.ReadFull(c.Input("samples"), whole.Data); err != nil {
			return nil, err
		}
	}
	sequences, _, err := sequencesOf(whole, args.layout)
	if err != nil {
		return nil, err
	}
	samples := make([][]byte, 0, args.Count)
	for _, data := range sequences {
		samples = append(samples, data)
	}
	return nil, r.AddBatch(samples)
}

type countArgs struct {
	Count int `json:"count"`
}

func readRandom(c *conn, r *reservoir, args countArgs) (any, error) {
	return c.readBatch(store.Schema{}, func(b *store.Batch) error { return r.ReadRandom(b, args.Count) })
}

func readSlots(c *conn, r *reservoir, _ none) (any, error) {
	return c.readBatch(store.Schema{}, func(b *store.Batch) error { return r.ReadSlots(b, rowsOf(c.body)) })
}

type mergeArgs struct {
	Name   string   `json:"name"`
	Inputs []handle `json:"inputs"`
	store.ReservoirOptions
}

func merge(c *conn, s *servedStore, args mergeArgs) (_ any, err error) {
	inputs := make([]*reservoir, len(args.Inputs))
	for i, id := range args.Inputs {
		if inputs[i], err = lookUp[*reservoir](c.handles, id); err != nil {
			return nil, err
		}
	}
	_, err = store.MergeReservoirs(c.ctx, s.Store, args.Name, args.ReservoirOptions, inputs...)
	return nil, err
}

func resize(c *conn, r *reservoir, args countArgs) (any, error) {
	return nil, r.Resize(c.ctx, args.Count)
}
