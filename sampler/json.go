package sampler

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// decoders has a decoder for the settings of each kind of order.
var decoders = map[string]func([]byte) (Order, error){
	Sequential{}.kind(): decodeOrder[Sequential],
	Shuffle{}.kind():    decodeOrder[Shuffle],
	Random{}.kind():     decodeOrder[Random],
	List{}.kind():       decodeOrder[List],
}

func decodeOrder[T Order](settings []byte) (Order, error) {
	var o T
	err := decodeStrictly(settings, &o)
	return o, err
}

// decodeStrictly refuses unknown fields, since a misspelt setting would silently change the order.
func decodeStrictly(text []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v)
}

// orderJSON is an order as {"kind": {settings}}.
type orderJSON struct{ Order }

func (o orderJSON) MarshalJSON() ([]byte, error) {
	if o.Order == nil {
		return []byte("null"), nil
	}
	return json.Marshal(map[string]Order{o.kind(): o.Order})
}

func (o *orderJSON) UnmarshalJSON(text []byte) error {
	var byKind map[string]json.RawMessage
	if err := json.Unmarshal(text, &byKind); err != nil || len(byKind) > 1 {
		return invalid(`write an order as one kind with its settings, such as {"shuffle": {}}`)
	}
	for kind, settings := range byKind {
		decode, ok := decoders[kind]
		if !ok {
			return invalid("no order is called %q; use one of %s", kind, strings.Join(slices.Sorted(maps.Keys(decoders)), ", "))
		}
		var err error
		if o.Order, err = decode(settings); err != nil {
			return fmt.Errorf("order %s: %w", kind, err)
		}
	}
	return nil
}

// plainSpec is a Spec without its methods.
type plainSpec Spec

type specJSON struct {
	Order orderJSON `json:"order"`
	plainSpec
}

// MarshalJSON returns, for example, {"order":{"shuffle":{}},"batch":256,"seed":7}.
func (s Spec) MarshalJSON() ([]byte, error) {
	return json.Marshal(specJSON{orderJSON{s.Order}, plainSpec(s)})
}

// UnmarshalJSON reads what MarshalJSON writes. An unknown field is an error.
func (s *Spec) UnmarshalJSON(text []byte) error {
	var decoded specJSON
	if err := decodeStrictly(text, &decoded); err != nil {
		return err
	}
	*s = Spec(decoded.plainSpec)
	s.Order = decoded.Order.Order
	return nil
}
