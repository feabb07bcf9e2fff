package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// Mend writes the rows that can be read as a new dataset, and commits it.
func (v kind) Mend(to *audit.Mender, o state.Object, damage []audit.Damage) audit.Mended {
	var m Manifest
	if v.CheckManifest("", o.Manifest, &m) != nil {
		to.Orphans = true
		return audit.Mended{Damage: audit.Lost(damage, "the dataset is lost, but for any rows found below")}
	}
	d, err := v.openRemains(m)
	if v.Damaged(err) { // the layout of its blocks is lost
		d = v.byOwnHeaders(m)
		if d.Len() < m.Rows {
			damage = audit.Lost(damage, "%d rows are lost, and keys that are row numbers have shifted", m.Rows-d.Len())
		}
	}
	if v.Err != nil {
		return audit.Mended{}
	}
	rows, err := v.copyRows(to, d, o.Name, (*batch.Batch).Key)
	v.Fail(err)
	var outcomes []audit.Damage
	missed := d.Len() - rows
	for i, one := range damage {
		missed -= one.Count
		switch {
		case one.Lost:
		case one.Count > 0:
			one = audit.Lost(damage[i:i+1], "those rows are lost; the other %d keep their keys, but loaders of it must restart", rows)[0]
		default:
			one.Outcome = "rebuilt from the records"
		}
		outcomes = append(outcomes, one)
	}
	if missed > 0 {
		unread := []audit.Damage{audit.Broken(audit.InvariantSources, "%d more rows cannot be read", missed)}
		outcomes = append(outcomes, audit.Lost(unread, "they are lost; if its files have moved, put them back and salvage again")...)
	}
	names := v.CheckBlocks("the names of classes", m.ClassNames...)
	outcomes = append(outcomes, audit.Lost(names, "such a class is now named like %q", lostLabel(0))...)
	return audit.Mended{Damage: audit.Of(o, outcomes)}
}

// byOwnHeaders opens a dataset with the layout that its blocks' headers give, and without the blocks that have none.
// Only its records can be read, by row.
func (v kind) byOwnHeaders(m Manifest) *Dataset {
	all := m.Blocks
	m.Blocks, m.Keys, m.Rows = nil, nil, 0
	var layouts []ondisk.Layout
	for i, mapped := range v.File.Map(all...) {
		if len(mapped) <= ondisk.BlockSize(0, 0)-8 {
			continue
		}
		var layout ondisk.Layout
		err := v.File.Guard(func() error {
			layout = ondisk.LayoutOf(mapped)
			_, err := ondisk.ViewRecords(mapped, layout)
			return err
		})
		if err == nil && layout.Count > 0 {
			layouts = append(layouts, layout)
			m.Blocks = append(m.Blocks, all[i])
			m.Rows += int(layout.Count)
		}
	}
	d, _ := withLayouts(v.File, m, layouts) // each has been tried
	v.nameClasses(d)
	return d
}

// copyRows makes a dataset of the rows of d that can be read, and returns how many there were.
func (v kind) copyRows(to *audit.Mender, d *Dataset, name string, keyOf func(*batch.Batch, int) string) (int, error) {
	w, err := NewLibrary(to.Out).Create(name, &Options{ChunkSize: d.m.ChunkSize, Schema: d.Schema()})
	if err != nil {
		return 0, err
	}
	defer w.Abort() //nolint:errcheck // it cannot fail
	// Every class keeps its id, whatever rows are lost.
	classes, _ := d.classMap()
	w.numbering, w.standsAlone = classes.numbering, true
	b, read := &v.Workers[0].Batch, d.ReadRows
	var files *sourceSet
	w.m.InPlace = d.m.InPlace
	if d.m.InPlace {
		files = v.library.newSourceSet(d.m.Files)
		read = withSources(d, files)
	}
	var rows []int
	for i := range d.blocks {
		if d.blocks[i].Len() == 0 {
			continue
		}
		d.file.Preload(d.m.Blocks[i])
		rows = batch.Span(rows, d.places.First(i), d.places.First(i+1))
		if err := errors.Join(v.Ctx.Err(), batch.ReadIntact(b, rows, read, func(int, error) {})); err != nil {
			return 0, err
		}
		for j := range b.Len() {
			seq := batch.SequenceWith(b, j, keyOf(b, j), b.Data(j))
			if class := b.Class(j); class >= 0 && seq.Label == "" {
				seq.Label = lostLabel(class)
			}
			if err := appendLike(w, seq, d, b.Row(j), files); err != nil {
				return 0, err
			}
		}
	}
	return w.Len(), w.Commit()
}

// appendLike adds a sequence of d to w. If d is in place, it refers to the same bytes of the same file.
func appendLike(w *Writer, seq batch.Sequence, d *Dataset, row int, files *sourceSet) error {
	if files == nil {
		return w.Append(seq)
	}
	stored, err := d.At(row)
	if err != nil {
		return err
	}
	l := parseLocator(stored.Data)
	w.m.Files = slices.Clip(d.m.Files[:min(max(l.file+1, len(w.m.Files)), len(d.m.Files))])
	var r sourceReader
	if err := r.plan(files, l, seq.Data, row); err != nil {
		return err
	}
	var extents []Extent
	for _, read := range r.reads {
		extents = append(extents, Extent{Offset: read.offset, At: cap(seq.Data) - cap(read.dst), Size: len(read.dst)})
	}
	return w.append(&seq, extents)
}

// notRefilled returns the blocks of d, but for those that a later one starts with: an append wrote them again with more rows.
func notRefilled(d *Dataset) []blocks.Ref {
	kept, byFingerprint := slices.Clone(d.m.Blocks), map[uint64]int{}
	var digests, sizes []uint32
	for i := range d.blocks {
		digests, sizes = batch.Resized(digests, d.blocks[i].Len()), batch.Resized(sizes, d.blocks[i].Len())
		d.file.Preload(d.m.Blocks[i])
		if d.file.Guard(func() error {
			_, err := d.blocks[i].Check(digests, sizes)
			return err
		}) != nil {
			continue
		}
		var sum uint64
		for place, digest := range digests {
			if earlier, found := byFingerprint[sum]; found {
				kept[earlier] = blocks.Ref{}
			}
			sum = foldRow(sum, digest, sizes[place], 0)
		}
		byFingerprint[sum] = i
	}
	return slices.DeleteFunc(kept, blocks.Ref.IsZero)
}

// Adopt makes a dataset of the record blocks that nothing lists.
func (v kind) Adopt(to *audit.Mender, strays blocks.Refs) []audit.Damage {
	strays = slices.DeleteFunc(strays, func(ref blocks.Ref) bool { return ref.Kind != ondisk.KindSequences })
	distinct := notRefilled(v.byOwnHeaders(Manifest{Blocks: strays}))
	d := v.byOwnHeaders(Manifest{Blocks: distinct})
	if d.Len() == 0 {
		return nil
	}
	o := state.Object{Name: to.FreshName("recovered-rows"), Kind: state.KindDataset}
	found := audit.Of(o, []audit.Damage{audit.Broken(audit.InvariantPresence, "%d rows belong to no dataset that can be read", d.Len())})
	outcome := "%d are kept under this name, in the order of writing, with no schema and no names of classes; " +
		"they may be of several datasets, removed ones too, whose classes are numbered differently"
	rows, err := v.copyRows(to, d, o.Name, (*batch.Batch).Key)
	if _, twice := errors.AsType[*DuplicateKeyError](err); twice {
		outcome += "; keys repeat, so each is now ROW/KEY"
		rows, err = v.copyRows(to, d, o.Name, numberedKey)
	}
	v.Fail(err)
	return audit.Repaired(found, outcome, rows)
}

// numberedKey makes a key distinct by its row, and cuts it if it is then too long.
func numberedKey(b *batch.Batch, i int) string {
	key := fmt.Sprintf("%d/%s", b.Row(i), b.Key(i))
	return strings.ToValidUTF8(key[:min(len(key), MaxKeySize)], "")
}
