package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// A loaderRecipe has the large parts of a loader, which its state names only by hash. It is
// written when the loader is opened, and every head and checkpoint refers to that one copy.
type loaderRecipe struct {
	Source sourceRecipe `msgpack:"source"`
	Tables blocks.Refs  `msgpack:"tables"` // see detachTables
}

// A sourceRecipe is a mixture if it has parts, and otherwise some of a dataset's first rows.
type sourceRecipe struct {
	Dataset string         `msgpack:"dataset"`
	Rows    int            `msgpack:"rows"`
	Bitmap  blocks.Refs    `msgpack:"bitmap"` // a portable roaring bitmap; none for all the rows
	Parts   []sourceRecipe `msgpack:"parts"`
	Weight  float64        `msgpack:"weight"` // as a part
}

// putRecipe returns zero for a whole dataset and a spec without tables, of which the state says all.
func putRecipe(stage *blocks.Stage, source Source, tables []sampler.Order) (_ blocks.Ref, err error) {
	if _, whole := source.(*Dataset); whole && tables == nil {
		return blocks.Ref{}, nil
	}
	var r loaderRecipe
	if r.Source, err = source.recipe(stage); err != nil {
		return blocks.Ref{}, err
	}
	encoded, err := encodeTables(tables)
	if err != nil {
		return blocks.Ref{}, err
	}
	if r.Tables, err = putPieces(stage, encoded); err != nil {
		return blocks.Ref{}, err
	}
	return stage.PutManifest(r)
}

// keepRecipe writes a recipe and pins it, if there is one and the store can be written. The caller holds s.mu.
func (s *Store) keepRecipe(put func(*blocks.Stage) (blocks.Ref, error)) (blocks.Ref, *pin, error) {
	if s.file.ReadOnly() {
		return blocks.Ref{}, nil, nil
	}
	stage := s.file.Stage()
	defer stage.Release()
	ref, err := put(stage)
	if err != nil || ref.IsZero() {
		return ref, nil, err
	}
	if err := stage.Flush(); err != nil {
		return ref, nil, err
	}
	return ref, s.pin(ref), nil
}

func putPieces(stage *blocks.Stage, data []byte) (refs blocks.Refs, _ error) {
	for piece := range slices.Chunk(data, blocks.Fill(blobPieceSize)-ondisk.HeaderSize) {
		ref, err := stage.PutPayload(ondisk.KindIndex, piece)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

func readPieces(file *blocks.File, refs blocks.Refs) (data []byte, _ error) {
	for _, ref := range refs {
		piece, err := file.Payload(ref)
		if err != nil {
			return nil, err
		}
		data = append(data, piece...)
	}
	return data, nil
}

// CopyLoader returns an unnamed loader with the spec, source and position of a saved one, and no
// last epoch. Using it changes nothing, so with Seek it tells which sequences made any step.
// The datasets are opened by name in data, or in s if that is nil.
func (s *Store) CopyLoader(name string, data *Store, options *LoaderOptions) (*Loader, error) {
	s.mu.Lock()
	c := s.run.cursors[name]
	if c == nil {
		s.mu.Unlock()
		return nil, errorf(ErrNotFound, "%s has no loader %q", s.path, name)
	}
	state, recipe := c.snapshot(), s.pin(c.recipe)
	s.mu.Unlock()
	defer recipe.release()
	l, err := s.loaderFrom(state, recipe.ref, cmp.Or(data, s), options)
	return l, about(KindLoader, name, err)
}

// CopyLoader is Store.CopyLoader for a loader as it was at the checkpoint.
func (c *Checkpoint) CopyLoader(name string, data *Store, options *LoaderOptions) (*Loader, error) {
	var state LoaderState
	var recipe *pin
	err := c.readHead(func(head headManifest) error {
		l := head.loader(name)
		if l == nil {
			return errorf(ErrNotFound, "it has no loader %q", name)
		}
		state, recipe = l.State, c.store.pin(l.Recipe)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer recipe.release()
	l, err := c.store.loaderFrom(state, recipe.ref, cmp.Or(data, c.store), options)
	return l, about(KindLoader, name, err)
}

func (s *Store) loaderFrom(state LoaderState, ref blocks.Ref, data *Store, options *LoaderOptions) (*Loader, error) {
	var r loaderRecipe
	if ref.IsZero() && len(state.Datasets) > 0 {
		r.Source = sourceRecipe{Dataset: state.Datasets[0], Rows: state.Rows}
	}
	if err := s.file.Manifest(ref, &r); err != nil {
		return nil, err
	}
	tables, err := readPieces(s.file, r.Tables)
	if err != nil {
		return nil, err
	}
	var spec sampler.Spec
	if err = json.Unmarshal(state.Spec, &spec); err == nil {
		spec, err = attachTables(spec, tables)
	}
	if err != nil {
		return nil, errorf(ErrCorrupt, "the saved spec cannot be read: %v", err)
	}
	source, err := r.Source.open(s.file, data)
	if err != nil {
		return nil, err
	}
	l, err := s.Loader("", source, spec, options)
	if err == nil {
		err = l.SetState(state)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (r sourceRecipe) open(file *blocks.File, data *Store) (Source, error) {
	if len(r.Parts) > 0 {
		parts := make([]Part, len(r.Parts))
		for i, part := range r.Parts {
			source, err := part.open(file, data)
			if err != nil {
				return nil, err
			}
			parts[i] = Part{source, part.Weight}
		}
		return Mix(parts...)
	}
	d, err := data.Dataset(r.Dataset)
	switch {
	case err != nil:
		return nil, err
	case d.Len() < r.Rows:
		return nil, errorf(ErrMismatch, "dataset %q had %d rows or more when the position was saved, and has %d", r.Dataset, r.Rows, d.Len())
	case len(r.Bitmap) == 0 && d.Len() == r.Rows:
		return d, nil
	case len(r.Bitmap) == 0:
		return d.Subset(ByRange(0, r.Rows))
	}
	saved, err := readPieces(file, r.Bitmap)
	if err != nil {
		return nil, err
	}
	rows := roaring.New()
	if err = rows.UnmarshalBinary(saved); err == nil {
		err = rows.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the saved subset: %w: %w", err, ErrCorrupt)
	}
	return d.Subset(ByBitmap(rows))
}
