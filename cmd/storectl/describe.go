package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func describeDataset(o object) (description, error) {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return description{}, err
	}
	s, schema := ds.Stats(), ds.Schema()
	d := description{
		stats: struct {
			store.DatasetStats
			Schema store.Schema `json:"schema"`
			Files  []string     `json:"files,omitempty"`
		}{s, schema, ds.Files()},
		summary: counted(s.Sequences, "sequence") + ", " + byteSize(s.Bytes),
		facts: [][]string{
			{"sequences", number(s.Sequences)},
			{"samples", number(s.Samples)},
			{"classes", number(s.Classes)},
			{"data", byteSize(s.Bytes)},
			{"chunks", number(s.Chunks) + " of up to " + byteSize(s.ChunkSize)},
			{"records", spellSchema(schema)},
		},
	}
	if s.Classes > 0 {
		d.summary += ", " + counted(s.Classes, "class")
	}
	if files := ds.Files(); files != nil {
		d.summary += ", in place"
		d.facts = append(d.facts, []string{"in place", spellList(files)})
	}
	return d, nil
}

func spellSchema(s store.Schema) string {
	text := cmp.Or(s.Format, "bytes")
	if s.DType != "" {
		text += " of " + s.DType
	}
	if len(s.Shape) > 0 {
		text += ", shape " + strings.ReplaceAll(fmt.Sprint(s.Shape), "-1", "any")
	}
	if len(s.Columns) > 0 {
		text += " with columns " + spellList(s.Columns)
	}
	return text
}

func (o object) reservoirStats() (store.ReservoirStats, error) {
	if o.at == nil {
		return o.store.ReservoirStats(o.name)
	}
	all, err := o.at.Reservoirs()
	return all[o.name], err
}

func describeReservoir(o object) (description, error) {
	s, err := o.reservoirStats()
	return description{stats: s, summary: spellReservoir(s), facts: [][]string{
		{"capacity", number(s.Capacity)},
		{"held", number(s.Held)},
		{"seen", number(s.Seen)},
		{"drawn", number(s.Draws)},
		{"policy", string(s.Policy)},
		{"codec", s.Codec},
		{"seed", strconv.FormatUint(s.Seed, 10)},
		{"stream", strconv.FormatUint(s.Stream, 10)},
	}}, err
}

func spellReservoir(s store.ReservoirStats) string {
	return fmt.Sprintf("%s held of %s seen, capacity %s", number(s.Held), number(s.Seen), number(s.Capacity))
}

func (o object) loaderState() (store.LoaderState, error) {
	if o.at == nil {
		return o.store.LoaderState(o.name)
	}
	all, err := o.at.Loaders()
	return all[o.name], err
}

func describeLoader(o object) (description, error) {
	s, err := o.loaderState()
	return description{stats: s, summary: spellPosition(s) + ", of " + spellList(s.Datasets), facts: [][]string{
		{"step", number(s.Position.Step)},
		{"epoch", number(s.Position.Epoch)},
		{"offset", counted(s.Position.Offset, "row") + " into the epoch"},
		{"reads", spellList(s.Datasets) + " (" + counted(s.Rows, "row") + ")"},
		{"order", spellSpec(s)},
	}}, err
}

func spellPosition(s store.LoaderState) string {
	return fmt.Sprintf("step %s in epoch %s", number(s.Position.Step), number(s.Position.Epoch))
}

func spellSpec(s store.LoaderState) string {
	var spec sampler.Spec
	if json.Unmarshal(s.Spec, &spec) != nil {
		return s.Order // one that this release does not know
	}
	// Only s.Order tells of the order's long lists.
	return s.Order + strings.TrimPrefix(spec.String(), sampler.Spec{Order: spec.Order}.String())
}

func describeBlob(o object) (description, error) {
	all, err := o.at.Blobs()
	s := all[o.name]
	return description{stats: s, summary: byteSize(s.Size), facts: [][]string{
		{"size", byteSize(s.Size)},
		{"hash", s.Hash},
	}}, err
}

// spellList spells the first few names.
func spellList(names []string) string {
	const most = 12
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + number(len(names)-most) + " more"
	}
	return strings.Join(names, ", ")
}
