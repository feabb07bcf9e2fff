package serve

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/store"
)

type writeArrayArgs struct {
	Name string `json:"name"`
	// Type is that of the input "values": int64, uint64, or float64 for values to be binned.
	Type  string `json:"type"`
	Bins  int    `json:"bins"`
	Edges int    `json:"edges"` // how many the input of them has
}

func writeArray(c *conn, s *servedStore, args writeArrayArgs) (any, error) {
	if args.Type == "float64" {
		return nil, writeBins(c, s, args)
	}
	w, err := s.CreateArray(args.Name, nil)
	if err != nil {
		return nil, err
	}
	defer w.Abort() //nolint:errcheck // the first error says more
	if args.Type == "uint64" {
		err = pullNumbers(c, "values", func(values []uint64) error { return store.AppendArray(w, values) })
	} else {
		err = pullNumbers(c, "values", func(values []int64) error { return store.AppendArray(w, values) })
	}
	if err != nil {
		return nil, err
	}
	return nil, w.Commit()
}

func writeBins(c *conn, s *servedStore, args writeArrayArgs) error {
	options := store.BinOptions{MaxBins: args.Bins}
	if args.Edges > 0 {
		var err error
		if options.Edges, err = pullList[float64, float64](c, "edges", args.Edges); err != nil {
			return err
		}
	}
	w, err := s.CreateBinnedArray(args.Name, &options)
	if err != nil {
		return err
	}
	defer w.Abort() //nolint:errcheck // the first error says more
	if err := pullNumbers(c, "values", func(values []float64) error { return w.Append(values...) }); err != nil {
		return err
	}
	return w.Commit()
}

// needsUint64 reports whether an array has a value beyond int64, the type in which all others are sent.
func needsUint64(a *store.Array) bool {
	largest, _ := a.Stats().Max.(uint64)
	return largest > math.MaxInt64
}

type arrayArgs struct {
	Name string `json:"name"`
	Bins int    `json:"bins"`
}

// openArray has the edges as its body, since JSON has no infinity.
func openArray(c *conn, s *servedStore, args arrayArgs) (_ any, err error) {
	var a *store.Array
	if args.Bins == 0 {
		a, err = s.Array(args.Name)
	} else {
		a, err = s.BinnedArray(args.Name, args.Bins)
	}
	if err != nil {
		return nil, err
	}
	result := map[string]any{"handle": c.handles.add(a), "stats": a.Stats(), "unsigned": needsUint64(a)}
	return withBody{result, wire.Body{Data: arrow.GetBytes([]float64(a.Edges()))}}, nil
}

type rangeArgs struct {
	From int `json:"from"`
	To   int `json:"to"`
}

func readArray(c *conn, a *store.Array, args rangeArgs) (any, error) {
	if needsUint64(a) {
		return nil, streamArray[uint64](c, a, args)
	}
	return nil, streamArray[int64](c, a, args)
}

func streamArray[T int64 | uint64](c *conn, a *store.Array, args rangeArgs) error {
	const step = partSize / 8
	for from := args.From; from < args.To; from += step {
		err := c.SendPart(from, func(memory []byte) ([]byte, error) {
			values, err := store.DecodeArrayRange(arrow.GetData[T](memory)[:0], a, from, min(from+step, args.To))
			return arrow.GetBytes(values), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func gatherArray(c *conn, a *store.Array, _ none) (any, error) {
	if needsUint64(a) {
		return gather[uint64](c, a)
	}
	return gather[int64](c, a)
}

func gather[T int64 | uint64](c *conn, a *store.Array) (any, error) {
	values, err := store.GatherArray(arrow.GetData[T](c.ReplyMemory())[:0], a, rowsOf(c.body))
	return withBody{body: wire.Body{Data: arrow.GetBytes(values)}}, err
}
