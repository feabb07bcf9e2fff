package loader

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/sampler"
)

// maxInline is the longest list of rows or weights that stays in a saved spec.
const maxInline = 8

// linkTables holds the tables of one order of a chain.
type linkTables struct {
	Rows    []byte `msgpack:"rows"`    // an integer array
	Weights []byte `msgpack:"weights"` // little-endian float64
	Classes []byte `msgpack:"classes"` // a JSON object
}

// detachTables returns a spec without its long lists of rows and weights, so that
// those can be stored once, and for each of its orders the one that had a list, or nil.
func detachTables(s sampler.Spec) (small sampler.Spec, tables []sampler.Order) {
	links := s.Orders()
	tables = make([]sampler.Order, len(links))
	for i, link := range links {
		switch o := link.(type) {
		case sampler.List:
			if len(o.Rows) > maxInline {
				tables[i], links[i] = link, sampler.List{}
			}
		case sampler.Weighted:
			if len(o.Rows)+len(o.Classes) > maxInline {
				o.Rows, o.Classes = nil, nil
				tables[i], links[i] = link, o
			}
		}
	}
	if slices.ContainsFunc(tables, func(o sampler.Order) bool { return o != nil }) {
		s.Order = joinLinks(links)
		return s, tables
	}
	return s, nil
}

// encodeTables returns what attachTables takes, or nil if there are no tables.
func encodeTables(tables []sampler.Order) (_ []byte, err error) {
	if tables == nil {
		return nil, nil
	}
	list := make([]linkTables, len(tables))
	for i, table := range tables {
		switch o := table.(type) {
		case sampler.List:
			list[i].Rows = intarray.Encode(o.Rows).Bytes()
		case sampler.Weighted:
			list[i].Weights = make([]byte, 0, 8*len(o.Rows))
			for _, weight := range o.Rows {
				list[i].Weights = binary.LittleEndian.AppendUint64(list[i].Weights, math.Float64bits(weight))
			}
			if list[i].Classes, err = json.Marshal(o.Classes); err != nil {
				return nil, err
			}
		}
	}
	return msgpack.Marshal(list)
}

// attachTables returns the spec that detachTables split into s and tables. The caller vouches for the tables,
// as by a checksum.
func attachTables(s sampler.Spec, tables []byte) (sampler.Spec, error) {
	if len(tables) == 0 {
		return s, nil
	}
	var list []linkTables
	if err := msgpack.Unmarshal(tables, &list); err != nil {
		return s, fmt.Errorf("the spec's tables: %w", err)
	}
	links := s.Orders()
	if len(list) != len(links) {
		return s, errs.Invalidf("the tables are for %d orders, and the spec has %d", len(list), len(links))
	}
	for i, t := range list {
		var err error
		if links[i], err = t.attachTo(links[i]); err != nil {
			return s, fmt.Errorf("the spec's tables: %w", err)
		}
	}
	s.Order = joinLinks(links)
	return s, nil
}

func (t linkTables) attachTo(link sampler.Order) (sampler.Order, error) {
	switch o := link.(type) {
	case sampler.List:
		if len(t.Rows) > 0 {
			rows, err := intarray.Parse(t.Rows)
			if err == nil {
				o.Rows, err = intarray.Decode[int](nil, rows)
			}
			return o, err
		}
	case sampler.Weighted:
		if len(t.Classes) > 0 {
			for b := t.Weights; len(b) >= 8; b = b[8:] {
				o.Rows = append(o.Rows, math.Float64frombits(binary.LittleEndian.Uint64(b)))
			}
			err := json.Unmarshal(t.Classes, &o.Classes)
			return o, err
		}
	}
	return link, nil
}

func joinLinks(links []sampler.Order) sampler.Order {
	if len(links) == 1 {
		return links[0]
	}
	return sampler.Chain(links)
}
