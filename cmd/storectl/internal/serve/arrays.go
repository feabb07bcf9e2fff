package serve

import (
	"math"

	"github.com/samplestore/samplestore/store"
)

type writeArrayArgs struct {
	Name string `json:"name"`
	// Type is that of the input "values": int64, uint64, or float64 for values to be binned.
	Type  string `json:"type"`
	Bins  int    `json:"bins"`
	Edges bool   `json:"edges"` // whether there is an input of them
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
	if args.Edges {
		err := pullNumbers(c, "edges", func(edges []float64) error {
			options.Edges = append(options.Edges, edges...)
			return nil
		})
		if err != nil {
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
	return withBody{result, numbersBody([]float64(a.Edges()))}, nil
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
	buf := make([]T, max(min(partSize/8, args.To-args.From), 0))
	for from := args.From; from < args.To; from += len(buf) {
		values, err := store.DecodeArrayRange(buf[:0], a, from, min(from+len(buf), args.To))
		if err != nil {
			return err
		}
		if err := c.sendPart(from, numbersBody(values)); err != nil {
			return err
		}
	}
	return nil
}

func gatherArray(c *conn, a *store.Array, _ none) (any, error) {
	rows, err := c.bodyRows()
	if err != nil {
		return nil, err
	}
	if needsUint64(a) {
		return gather[uint64](a, rows)
	}
	return gather[int64](a, rows)
}

func gather[T int64 | uint64](a *store.Array, rows []int) (any, error) {
	values, err := store.GatherArray[T](nil, a, rows)
	return withBody{body: numbersBody(values)}, err
}
