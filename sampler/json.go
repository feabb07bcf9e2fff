package sampler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
)

// decoders has a decoder for the settings of each kind of order but Chain, which is a JSON array.
var decoders = map[string]func([]byte) (Order, error){
	Sequential{}.kind(): decodeOrder[Sequential],
	Shuffle{}.kind():    decodeOrder[Shuffle],
	Random{}.kind():     decodeOrder[Random],
	List{}.kind():       decodeOrder[List],
	Window{}.kind():     decodeOrder[Window],
	Weighted{}.kind():   decodeOrder[Weighted],
	PK{}.kind():         decodeOrder[PK],
	PerClass{}.kind():   decodeOrder[PerClass],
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
	err := decoder.Decode(v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errs.Invalidf("%s is a JSON %s; give a plain %s", cmp.Or(strings.TrimPrefix(wrong.Field, "plainSpec."), "it"), wrong.Value, wrong.Type.Kind())
	}
	return err
}

// orderJSON is an order as {"kind": {settings}}, or a chain as an array of those.
type orderJSON struct{ Order }

func (o orderJSON) MarshalJSON() ([]byte, error) {
	var links []map[string]Order
	for _, link := range linksOf(o.Order) {
		if link == nil {
			return nil, errNoOrder
		}
		links = append(links, map[string]Order{link.kind(): link})
	}
	if len(links) == 1 {
		return json.Marshal(links[0])
	}
	return json.Marshal(links)
}

func (o *orderJSON) UnmarshalJSON(text []byte) (err error) {
	var links []json.RawMessage
	if json.Unmarshal(text, &links) != nil {
		o.Order, err = decodeLink(text)
		return err
	}
	chain := make(Chain, len(links))
	for i, link := range links {
		if chain[i], err = decodeLink(link); err != nil {
			return err
		}
	}
	o.Order = chain
	return nil
}

func decodeLink(text []byte) (Order, error) {
	var byKind map[string]json.RawMessage
	if err := json.Unmarshal(text, &byKind); err != nil || len(byKind) != 1 {
		return nil, errs.Invalidf(`write an order as one kind with its settings, such as {"shuffle": {}}`)
	}
	kind := slices.Collect(maps.Keys(byKind))[0]
	decode, ok := decoders[kind]
	if !ok {
		return nil, errs.Invalidf("no order is called %q; use one of %s", kind, strings.Join(slices.Sorted(maps.Keys(decoders)), ", "))
	}
	o, err := decode(byKind[kind])
	if err != nil {
		return nil, fmt.Errorf("order %s: %w", kind, err)
	}
	return o, nil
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
