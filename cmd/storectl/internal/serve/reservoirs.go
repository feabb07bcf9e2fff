package serve

import (
	"cmp"

	"github.com/samplestore/samplestore/codec"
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

func addSamples(c *conn, r *reservoir, _ none) (any, error) {
	record, data, err := readData(c.body)
	if err != nil {
		return nil, err
	}
	samples := make([][]byte, record.NumRows())
	for i := range samples {
		samples[i] = data.Value(i)
	}
	return nil, r.AddBatch(samples)
}

type countArgs struct {
	Count int `json:"count"`
}

func readRandom(c *conn, r *reservoir, args countArgs) (any, error) {
	return c.batches.one(store.Schema{}, r.ReadRandom(&c.batches.scratch, args.Count))
}

func readSlots(c *conn, r *reservoir, _ none) (any, error) {
	slots, err := c.bodyRows()
	if err != nil {
		return nil, err
	}
	return c.batches.one(store.Schema{}, r.ReadSlots(&c.batches.scratch, slots))
}

func resize(c *conn, r *reservoir, args countArgs) (any, error) {
	return nil, r.Resize(c.ctx, args.Count)
}
