package store

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/codec/intarray"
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

// detachTables splits a spec into a small one and the long lists of rows and weights that it then lacks,
// so that those can be stored once. The tables are nil if it has none. attachTables undoes it.
func detachTables(s sampler.Spec) (small sampler.Spec, tables []byte, err error) {
	links := s.Orders()
	list, detached := make([]linkTables, len(links)), false
	for i, link := range links {
		switch o := link.(type) {
		case sampler.List:
			if len(o.Rows) > maxInline {
				list[i], links[i], detached = linkTables{Rows: intarray.Encode(o.Rows).Bytes()}, sampler.List{}, true
			}
		case sampler.Weighted:
			if len(o.Rows)+len(o.Classes) > maxInline {
				t := linkTables{Weights: make([]byte, 0, 8*len(o.Rows))}
				for _, weight := range o.Rows {
					t.Weights = binary.LittleEndian.AppendUint64(t.Weights, math.Float64bits(weight))
				}
				if t.Classes, err = json.Marshal(o.Classes); err != nil {
					return s, nil, err
				}
				o.Rows, o.Classes = nil, nil
				list[i], links[i], detached = t, o, true
			}
		}
	}
	if !detached {
		return s, nil, nil
	}
	s.Order = joinLinks(links)
	tables, err = msgpack.Marshal(list)
	return s, tables, err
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
		return s, errorf(ErrInvalid, "the tables are for %d orders, and the spec has %d", len(list), len(links))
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
