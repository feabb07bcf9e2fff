package serve

import (
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

// A sourceResult describes a dataset, subset or mixture.
type sourceResult struct {
	Handle handle              `json:"handle"`
	Length int                 `json:"length"`
	Schema store.Schema        `json:"schema"`
	Stats  *store.DatasetStats `json:"stats,omitempty"`
}

func (c *conn) describeSource(source store.Source) sourceResult {
	return sourceResult{Handle: c.handles.add(source), Length: source.Len(), Schema: schemaOf(source)}
}

func schemaOf(source store.Source) store.Schema {
	switch source := source.(type) {
	case *store.Dataset:
		return source.Schema()
	case *store.Subset:
		return source.Dataset().Schema()
	case *store.Mixture:
		return schemaOf(source.Parts()[0].Source)
	}
	return store.Schema{}
}

type datasetArgs struct {
	Name    string   `json:"name"`
	Classes []string `json:"classes"`
}

func openDataset(c *conn, s *servedStore, args datasetArgs) (any, error) {
	ds, err := s.Dataset(args.Name)
	if err == nil && args.Classes != nil {
		ds, err = ds.WithClasses(args.Classes)
	}
	if err != nil {
		return nil, err
	}
	result := c.describeSource(ds)
	result.Stats = new(ds.Stats())
	return result, nil
}

// A divisible is a dataset or a subset.
type divisible interface {
	store.Source
	ReadRows(b *store.Batch, rows []int) error
	Subset(filters ...store.Filter) (*store.Subset, error)
	Split(fraction float64, seed uint64) (training, validation *store.Subset, err error)
}

type subsetArgs struct {
	Range  *[2]int  `json:"range"`
	Rows   *int     `json:"rows"` // how many the input has, if there is one
	Labels []string `json:"labels"`
}

func subset(c *conn, source divisible, args subsetArgs) (any, error) {
	var filters []store.Filter
	if args.Range != nil {
		filters = append(filters, store.ByRange(args.Range[0], args.Range[1]))
	}
	if args.Labels != nil {
		filters = append(filters, store.ByLabel(args.Labels...))
	}
	if args.Rows != nil {
		rows, err := pullList[int64, int](c, "rows", *args.Rows)
		if err != nil {
			return nil, err
		}
		filters = append(filters, store.ByRows(rows...))
	}
	s, err := source.Subset(filters...)
	if err != nil {
		return nil, err
	}
	return c.describeSource(s), nil
}

type splitArgs struct {
	Fraction float64 `json:"fraction"`
	Seed     uint64  `json:"seed"`
}

func split(c *conn, source divisible, args splitArgs) (any, error) {
	training, validation, err := source.Split(args.Fraction, args.Seed)
	if err != nil {
		return nil, err
	}
	return []sourceResult{c.describeSource(training), c.describeSource(validation)}, nil
}

type mixArgs struct {
	Parts []struct {
		Source handle  `json:"source"`
		Weight float64 `json:"weight"`
	} `json:"parts"`
}

func mix(c *conn, args mixArgs) (_ any, err error) {
	parts := make([]store.Part, len(args.Parts))
	for i, part := range args.Parts {
		parts[i].Weight = part.Weight
		if parts[i].Source, err = lookUp[store.Source](c.handles, part.Source); err != nil {
			return nil, err
		}
		if first, this := schemaOf(parts[0].Source), schemaOf(parts[i].Source); !readAlike(first, this) {
			return nil, errs.Invalidf("parts 0 and %d cannot share a batch, since their schemas differ: %v and %v", i, first, this)
		}
	}
	mixture, err := store.Mix(parts...)
	if err != nil {
		return nil, err
	}
	return c.describeSource(mixture), nil
}

// readAlike reports whether data of two schemas becomes the same kind of Python value.
func readAlike(a, b store.Schema) bool {
	asRead := func(s store.Schema) store.Schema {
		s.Attrs = nil
		switch s.Format {
		case "":
			s.Format = "bytes"
		case "lines":
			s.Format = "text"
		}
		return s
	}
	return asRead(a).Equal(asRead(b))
}

type keyArgs struct {
	Key string `json:"key"`
}

func get(c *conn, ds *store.Dataset, args keyArgs) (any, error) {
	return c.readSequence(ds.Schema(), func(b *store.Batch) error { return ds.ReadKeys(b, []string{args.Key}) })
}

type rowArgs struct {
	Row int `json:"row"`
}

func at(c *conn, source store.Source, args rowArgs) (any, error) {
	return c.readSequence(schemaOf(source), func(b *store.Batch) error { return source.ReadIndexes(b, []int{args.Row}) })
}

func readKeys(c *conn, ds *store.Dataset, args countArgs) (any, error) {
	columns, err := columnsOf(c.body, args.Count)
	if err != nil {
		return nil, err
	}
	keys, key := make([]string, args.Count), columns.text("key")
	for i := range keys {
		keys[i] = key(i)
	}
	return c.readBatch(ds.Schema(), func(b *store.Batch) error { return ds.ReadKeys(b, keys) })
}

func readIndexes(c *conn, source store.Source, _ none) (any, error) {
	return c.readBatch(schemaOf(source), func(b *store.Batch) error { return source.ReadIndexes(b, rowsOf(c.body)) })
}

func readRows(c *conn, source divisible, _ none) (any, error) {
	return c.readBatch(schemaOf(source), func(b *store.Batch) error { return source.ReadRows(b, rowsOf(c.body)) })
}
