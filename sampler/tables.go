package sampler

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/codec/intarray"
)

// linkTables holds the tables of one order of a chain.
type linkTables struct {
	Rows    []byte `msgpack:"rows"`    // an integer array
	Weights []byte `msgpack:"weights"` // little-endian float64
	Classes []byte `msgpack:"classes"` // a JSON object
}

// Detach splits a spec into a small one and the long lists of rows and weights that it then lacks,
// so that those can be stored once. The tables are nil if it has none. Attach undoes it.
func (s Spec) Detach() (small Spec, tables []byte, err error) {
	links := linksOf(s.Order)
	list, detached := make([]linkTables, len(links)), false
	for i, link := range links {
		switch o := link.(type) {
		case List:
			if len(o.Rows) > maxShown {
				list[i], links[i], detached = linkTables{Rows: intarray.Encode(o.Rows).Bytes()}, List{}, true
			}
		case Weighted:
			if len(o.Rows)+len(o.Classes) > maxShown {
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

// Attach returns the spec that Detach split into s and tables. The caller vouches for the tables,
// as by a checksum.
func (s Spec) Attach(tables []byte) (Spec, error) {
	if len(tables) == 0 {
		return s, nil
	}
	var list []linkTables
	if err := msgpack.Unmarshal(tables, &list); err != nil {
		return s, fmt.Errorf("the spec's tables: %w", err)
	}
	links := linksOf(s.Order)
	if len(list) != len(links) {
		return s, invalid("the tables are for %d orders, and the spec has %d", len(list), len(links))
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

func (t linkTables) attachTo(link Order) (Order, error) {
	switch o := link.(type) {
	case List:
		if len(t.Rows) > 0 {
			rows, err := intarray.Parse(t.Rows)
			if err == nil {
				o.Rows, err = intarray.Decode[int](nil, rows)
			}
			return o, err
		}
	case Weighted:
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

func joinLinks(links []Order) Order {
	if len(links) == 1 {
		return links[0]
	}
	return Chain(links)
}
