package state

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/sampler"
)

// Head is a saved run state. Its lists are sorted by name.
type Head struct {
	Loaders    []Loader     `msgpack:"loaders"`
	Reservoirs []Reservoir  `msgpack:"reservoirs"`
	Prepared   *Preparation `msgpack:"prepared,omitempty"`
}

const featurePrepared = "prepared"

// Features implements blocks.Featured.
func (h Head) Features() map[string]bool { return map[string]bool{featurePrepared: h.Prepared != nil} }

// Put returns the head's manifest, which is zero if there is no run state.
func (h Head) Put(stage *blocks.Stage) (blocks.Ref, error) {
	if len(h.Loaders)+len(h.Reservoirs) == 0 && h.Prepared == nil {
		return blocks.Ref{}, nil
	}
	return stage.PutManifest(h)
}

// A Loader is a position as a head lists it.
type Loader struct {
	Name   string      `msgpack:"name"`
	State  LoaderState `msgpack:"state"`
	Recipe blocks.Ref  `msgpack:"recipe,omitempty"`
	// Collecting says that training has not read it, so that Resume leaves its position alone.
	Collecting bool `msgpack:"collecting,omitempty"`
}

// A Reservoir is one as a head lists it.
type Reservoir struct {
	Name     string     `msgpack:"name"`
	Manifest blocks.Ref `msgpack:"manifest"`
}

// Reservoir returns the manifest of a reservoir, which is zero if the head has none of that name.
func (h Head) Reservoir(name string) blocks.Ref {
	i, found := slices.BinarySearchFunc(h.Reservoirs, name, func(r Reservoir, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return blocks.Ref{}
	}
	return h.Reservoirs[i].Manifest
}

// Loader returns a loader, or nil.
func (h Head) Loader(name string) *Loader {
	i, found := slices.BinarySearchFunc(h.Loaders, name, func(l Loader, name string) int { return cmp.Compare(l.Name, name) })
	if !found {
		return nil
	}
	return &h.Loaders[i]
}

// Datasets returns the names of those that its loaders read, in order.
func (h Head) Datasets() (names []string) {
	for _, l := range h.Loaders {
		names = append(names, l.State.Datasets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Sort puts the lists in order.
func (h *Head) Sort() {
	slices.SortFunc(h.Loaders, func(a, b Loader) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(h.Reservoirs, func(a, b Reservoir) int { return cmp.Compare(a.Name, b.Name) })
}

// LoaderState is a position, with what gives it meaning. It is
// small, the same on all ranks, and can be sent to them as JSON.
type LoaderState struct {
	// Spec is a sampler.Spec without its Epochs, and without long lists of rows or weights.
	Spec json.RawMessage `json:"spec" msgpack:"spec"`
	// Order is the spec's order in print, where such a list stands as its hash.
	Order       string           `json:"order" msgpack:"order"`
	Version     int              `json:"version" msgpack:"version"`
	Datasets    []string         `json:"datasets" msgpack:"datasets"`
	DatasetRows []int            `json:"dataset_rows" msgpack:"dataset_rows"` // of each, when the loader was last opened
	Rows        int              `json:"rows" msgpack:"rows"`
	Fingerprint string           `json:"fingerprint" msgpack:"fingerprint"` // of the data's contents
	Chunks      string           `json:"chunks,omitempty" msgpack:"chunks"` // a hash of the chunks, if the order uses them
	Position    sampler.Position `json:"position" msgpack:"position"`
}

// Objects returns the loaders and then the reservoirs.
func (h Head) Objects() (objects []Object) {
	for _, l := range h.Loaders {
		objects = append(objects, Object{Name: l.Name, Kind: KindLoader, Manifest: l.Recipe, Position: &l.State})
	}
	for _, r := range h.Reservoirs {
		objects = append(objects, Object{Name: r.Name, Kind: KindReservoir, Manifest: r.Manifest})
	}
	return objects
}

// Add appends objects such as Objects returns.
func (h *Head) Add(objects ...Object) {
	for _, o := range objects {
		if o.Kind == KindLoader {
			h.Loaders = append(h.Loaders, Loader{Name: o.Name, State: *o.Position, Recipe: o.Manifest})
		} else {
			h.Reservoirs = append(h.Reservoirs, Reservoir{o.Name, o.Manifest})
		}
	}
}

// headReservoirs is a head without its loaders, which take long to decode.
type headReservoirs struct {
	Reservoirs []Reservoir `msgpack:"reservoirs"`
}

func (headReservoirs) Features() map[string]bool { return Head{}.Features() }

// ReservoirVersions returns each manifest of a reservoir in some heads once: by name, and then in the order of the heads.
// Beside an error it returns those of the heads that could be read.
func ReservoirVersions(file *blocks.File, heads blocks.Refs) (versions []Reservoir, err error) {
	seen := map[blocks.Ref]bool{}
	for _, ref := range heads {
		var head headReservoirs
		err = cmp.Or(err, file.Manifest(ref, &head))
		for _, r := range head.Reservoirs {
			if !seen[r.Manifest] {
				seen[r.Manifest] = true
				versions = append(versions, r)
			}
		}
	}
	slices.SortStableFunc(versions, func(a, b Reservoir) int { return cmp.Compare(a.Name, b.Name) })
	return versions, err
}
