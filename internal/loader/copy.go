package loader

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// A Held is a saved loader, held until it is copied.
type Held struct {
	group    *Group
	name     string
	state    state.LoaderState
	recipe   *blocks.Pin
	original *Loader // an open one with the same settings, or nil
}

// Hold holds a saved loader for copying.
func (g *Group) Hold(saved state.Loader) Held {
	h := Held{group: g, name: saved.Name, state: saved.State, recipe: blocks.NewPin(g.keeper.File, saved.Recipe)}
	if c := g.cursors[saved.Name]; c != nil && matchStates(saved.State, c.snapshot()) == nil {
		h.original = c.original
	}
	return h
}

// HoldLive is Hold for one of the group's own positions.
func (g *Group) HoldLive(name string) (Held, error) {
	c, err := g.find(name)
	if err != nil {
		return Held{}, err
	}
	return g.Hold(state.Loader{Name: name, State: c.snapshot(), Recipe: c.recipe}), nil
}

// Copy returns an unnamed loader at the same position, and ends the hold. It looks
// for datasets in others, and then in its own store. The caller does not hold the keeper's lock.
func (h Held) Copy(others []*dataset.Library, options *Options) (*Loader, error) {
	defer h.recipe.Release()
	others = slices.DeleteFunc(others, func(other *dataset.Library) bool { return other == h.group.datasets })
	l, err := h.open(others, options)
	return l, errs.About(state.KindLoader, h.name, err)
}

func (h Held) open(others []*dataset.Library, options *Options) (*Loader, error) {
	source, spec, err := h.remake(others)
	if err != nil {
		return nil, err
	}
	l, err := h.group.Open("", source, spec, options)
	if err != nil {
		return nil, err
	}
	if err := l.SetState(h.state); err != nil {
		return nil, err
	}
	return l, nil
}

// remake makes the source and spec from the open loader, or from what was stored.
func (h Held) remake(others []*dataset.Library) (_ dataset.Source, spec sampler.Spec, err error) {
	file := h.recipe.File
	// A read-only store has written no recipe.
	if l := h.original; l != nil && (len(others) == 0 || file.ReadOnly()) {
		spec = l.spec
		spec.Epochs = 0
		return l.source, spec, nil
	}
	var r recipe
	if h.recipe.Ref.IsZero() && len(h.state.Datasets) > 0 {
		r.Source = sourceRecipe{Dataset: h.state.Datasets[0], Rows: h.state.Rows}
	}
	if err := file.Manifest(h.recipe.Ref, &r); err != nil {
		return nil, spec, err
	}
	tables, err := readPieces(file, r.Tables)
	if err != nil {
		return nil, spec, err
	}
	err = json.Unmarshal(h.state.Spec, &spec)
	if err == nil {
		spec, err = attachTables(spec, tables)
	}
	if err != nil {
		return nil, spec, errs.Corruptf("the saved spec cannot be read: %v", err)
	}
	r.Source.Fingerprint, _ = strconv.ParseUint(h.state.Fingerprint, 16, 64) // if it is 0, SetState still compares it
	source, err := r.Source.open(file, append(others, h.group.datasets))
	return source, spec, err
}
