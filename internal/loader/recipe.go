package loader

import (
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
)

// A recipe has the large parts of a loader, which its state names only by hash. It is
// written when the loader is opened, and every head and checkpoint refers to that one copy.
type recipe struct {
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
	// Fingerprint tells a mixture's part from a dataset of its name in another store. Release 0.1 left it 0.
	Fingerprint uint64 `msgpack:"fingerprint,omitempty"`
}

// putRecipe returns zero for a whole dataset and a spec without tables, of which the state says all.
func putRecipe(stage *blocks.Stage, source dataset.Source, tables []sampler.Order) (_ blocks.Ref, err error) {
	if _, whole := source.(*dataset.Dataset); whole && tables == nil {
		return blocks.Ref{}, nil
	}
	var r recipe
	if r.Source, err = recipeOf(stage, source); err != nil {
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

// recipeOf stages what is needed to make a source again.
func recipeOf(stage *blocks.Stage, source dataset.Source) (r sourceRecipe, err error) {
	switch source := source.(type) {
	case *dataset.Dataset:
		return sourceRecipe{Dataset: source.Name(), Rows: source.Len()}, nil
	case *dataset.Subset:
		return subsetRecipe(stage, source)
	case *dataset.Mixture:
		return mixtureRecipe(stage, source)
	}
	return recipeOf(stage, dataset.Unwrap(source))
}

func subsetRecipe(stage *blocks.Stage, s *dataset.Subset) (sourceRecipe, error) {
	rows := s.Bitmap()
	r := sourceRecipe{Dataset: s.Dataset().Name()}
	if !rows.IsEmpty() {
		r.Rows = int(rows.Maximum()) + 1
	}
	encoded, err := rows.ToBytes()
	if err == nil {
		r.Bitmap, err = putPieces(stage, encoded)
	}
	return r, err
}

func mixtureRecipe(stage *blocks.Stage, m *dataset.Mixture) (r sourceRecipe, _ error) {
	for _, part := range m.Parts() {
		own, err := recipeOf(stage, part.Source)
		if err != nil {
			return r, err
		}
		if own.Fingerprint, err = dataset.Fingerprint(part.Source); err != nil {
			return r, err
		}
		own.Weight = part.Weight
		r.Parts = append(r.Parts, own)
	}
	return r, nil
}

// keepRecipe writes a recipe and pins it, if there is one and the store can be written. The caller holds s.keeper.
func (g *Group) keepRecipe(source dataset.Source, tables []sampler.Order) (blocks.Ref, *blocks.Pin, error) {
	if g.keeper.File.ReadOnly() {
		return blocks.Ref{}, nil, nil
	}
	stage := g.keeper.File.Stage()
	defer stage.Release()
	ref, err := putRecipe(stage, source, tables)
	if err != nil || ref.IsZero() {
		return ref, nil, err
	}
	if err := stage.Flush(); err != nil {
		return ref, nil, err
	}
	return ref, blocks.NewPin(g.keeper.File, ref), nil
}

const recipePieceSize = 1 << 20

func putPieces(stage *blocks.Stage, data []byte) (refs blocks.Refs, _ error) {
	for piece := range slices.Chunk(data, blocks.Fill(recipePieceSize)-ondisk.HeaderSize) {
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

// open makes the source again from the datasets of some stores.
func (r sourceRecipe) open(file *blocks.File, stores []*dataset.Library) (dataset.Source, error) {
	if len(r.Parts) == 0 {
		return r.find(file, stores)
	}
	parts := make([]dataset.Part, len(r.Parts))
	for i, part := range r.Parts {
		source, err := part.open(file, stores)
		if err != nil {
			return nil, err
		}
		parts[i] = dataset.Part{Source: source, Weight: part.Weight}
	}
	return dataset.MixAny(parts) // whatever their schemas, since an earlier release may have saved it
}

// find returns the rows from the first store that has them.
func (r sourceRecipe) find(file *blocks.File, stores []*dataset.Library) (_ dataset.Source, failure error) {
	for _, data := range stores {
		source, err := r.openIn(file, data)
		if err == nil {
			err = r.check(source)
		}
		if err == nil {
			return source, nil
		}
		// Of the reasons, that a store lacks the name says least.
		if failure == nil || errors.Is(failure, errs.ErrNotFound) && !errors.Is(err, errs.ErrNotFound) {
			failure = err
		}
	}
	return nil, failure
}

func (r sourceRecipe) check(source dataset.Source) error {
	sum, err := dataset.Fingerprint(source)
	if err == nil && r.Fingerprint != 0 && sum != r.Fingerprint {
		return errs.Mismatchf("dataset %q has other contents than when the position was saved", r.Dataset)
	}
	return err
}

func (r sourceRecipe) openIn(file *blocks.File, data *dataset.Library) (dataset.Source, error) {
	d, err := data.Open(r.Dataset)
	switch {
	case err != nil:
		return nil, err
	case d.Len() < r.Rows:
		return nil, errs.Mismatchf("dataset %q had %d rows or more when the position was saved, and has %d", r.Dataset, r.Rows, d.Len())
	case len(r.Bitmap) == 0 && d.Len() == r.Rows:
		return d, nil
	case len(r.Bitmap) == 0:
		return d.Subset(dataset.ByRange(0, r.Rows))
	}
	saved, err := readPieces(file, r.Bitmap)
	if err != nil {
		return nil, err
	}
	rows := roaring.New()
	err = rows.UnmarshalBinary(saved)
	if err == nil {
		err = rows.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the saved subset: %w: %w", err, errs.ErrCorrupt)
	}
	return d.Subset(dataset.ByBitmap(rows))
}
