package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

func (s *salvager) mendObject(o state.Object) {
	switch damage := s.object(o); {
	case s.err != nil:
	case len(damage) == 0:
		s.keep(o.Manifest)
		s.listed = append(s.listed, o)
	case o.Kind == KindDataset:
		s.mendDataset(o, damage)
	default:
		s.mendArray(o, damage)
	}
}

// mendArray keeps each run of intact pages as an array of its own, since to close a gap would move the values after it.
func (s *salvager) mendArray(o state.Object, damage []Damage) {
	var old arrayManifest
	var parts []string
	_ = s.manifest("", o.Manifest, &old)
	for number := 0; number < len(old.Values.Pages); number++ {
		first, m := number*column.PageLen, old
		for m.Values = (column.Column{}); number < len(old.Values.Pages); number++ {
			page, err := s.arrayPage(old.Values.Pages[number])
			if s.damaged(err) || s.err != nil {
				break
			}
			m.addPage(s.keep(old.Values.Pages[number]), page)
		}
		if m.Values.Len > 0 {
			m.Signed = m.Signed && int64(m.Min) < 0
			name := s.freshName(fmt.Sprintf("%s.rows-%d-%d", o.Name, first, first+m.Values.Len-1))
			s.listed, parts = append(s.listed, state.Object{Name: name, Kind: KindArray, Manifest: s.put(m)}), append(parts, name)
		}
	}
	if parts == nil {
		s.note(lost(damage, "the array is lost"))
	} else {
		s.note(lost(damage, "those rows are lost, and the rest is in %q", parts))
	}
}

func (s *salvager) mendDataset(o state.Object, damage []Damage) {
	var m datasetManifest
	if s.manifest("", o.Manifest, &m) != nil {
		s.note(lost(damage, "the dataset is lost, but for any rows found below"))
		s.strayRows = true
		return
	}
	d, err := s.openRemains(m)
	if s.damaged(err) { // the layout of its blocks is lost
		if d, err = s.byOwnHeaders(m), nil; d.Len() < m.Rows {
			damage = lost(damage, "%d rows are lost, and keys that are row numbers have shifted", m.Rows-d.Len())
		}
	}
	var rows int
	if err == nil {
		rows, err = s.copyRows(d, o.Name, (*Batch).Key)
	}
	if err != nil {
		s.fail(err)
		return
	}
	counted := 0
	for i, one := range damage {
		switch counted += one.Count; {
		case one.Lost:
		case one.Count > 0:
			one = lost(damage[i:i+1], "those rows are lost; the other %d keep their keys, but loaders of it must restart", rows)[0]
		default:
			one.Outcome = "rebuilt from the records"
		}
		s.note([]Damage{one})
	}
	if missed := d.Len() - counted - rows; missed > 0 {
		s.note(of(o.Kind, o.Name, lost([]Damage{broken(invariantSources, "%d more rows cannot be read", missed)},
			"they are lost; if its files have moved, put them back and salvage again")))
	}
	if names := s.check("the names of classes", m.ClassNames...); names != nil {
		s.note(of(o.Kind, o.Name, lost(names, "such a class is now named like %q", lostLabel(0))))
	}
}

// byOwnHeaders opens a dataset with the layout that its blocks' headers give, and without the blocks that have none.
func (s *salvager) byOwnHeaders(m datasetManifest) *Dataset {
	d := &Dataset{file: s.file, m: m}
	d.m.Blocks, d.m.Rows = nil, 0
	var counts []uint32
	for i, mapped := range s.file.Map(m.Blocks...) {
		var view ondisk.Records
		_ = s.file.Guard(func() (err error) {
			if len(mapped) > ondisk.BlockSize(0, 0)-8 {
				view, err = ondisk.ViewRecords(mapped, ondisk.LayoutOf(mapped))
			}
			return err
		})
		if view.Len() > 0 {
			d.blocks, d.m.Blocks = append(d.blocks, view), append(d.m.Blocks, m.Blocks[i])
			d.m.Rows, counts = d.m.Rows+view.Len(), append(counts, uint32(view.Len()))
		}
	}
	d.places = index.NewPlaces(counts)
	s.nameClasses(d)
	return d
}

// copyRows makes a dataset of the rows of d that can be read, and returns how many there were.
func (s *salvager) copyRows(d *Dataset, name string, keyOf func(*Batch, int) string) (int, error) {
	w, err := s.out.CreateDataset(name, &DatasetOptions{ChunkSize: d.m.ChunkSize, Schema: d.Schema()})
	if err != nil {
		return 0, err
	}
	defer w.Abort() //nolint:errcheck // it cannot fail
	// Every class keeps its id, whatever rows are lost.
	classes, _ := d.classMap()
	w.numbering, w.standsAlone = classes.numbering, true
	b, read := &s.workers[0].batch, d.ReadRows
	var files *sourceSet
	if w.m.InPlace = d.m.InPlace; d.m.InPlace {
		files = s.store.newSourceSet(d.m.Files)
		read = withSources(d, files)
	}
	var rows []int
	for i := range d.blocks {
		if d.blocks[i].Len() == 0 {
			continue
		}
		d.file.Preload(d.m.Blocks[i])
		rows = batch.Span(rows, d.places.First(i), d.places.First(i+1))
		if err := errors.Join(s.ctx.Err(), batch.ReadIntact(b, rows, read, func(int, error) {})); err != nil {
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
func appendLike(w *DatasetWriter, seq Sequence, d *Dataset, row int, files *sourceSet) error {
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
	var extents []extent
	for _, read := range r.reads {
		extents = append(extents, extent{Offset: read.offset, At: cap(seq.Data) - cap(read.dst), Size: len(read.dst)})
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

// adoptRows makes a dataset of the record blocks that nothing lists.
func (s *salvager) adoptRows(strays []blocks.Ref) {
	strays = slices.DeleteFunc(strays, func(ref blocks.Ref) bool { return ref.Kind != ondisk.KindSequences })
	d := s.byOwnHeaders(datasetManifest{Blocks: notRefilled(s.byOwnHeaders(datasetManifest{Blocks: strays}))})
	if d.Len() == 0 {
		return
	}
	name := s.freshName("recovered-rows")
	found := of(KindDataset, name, []Damage{broken(invariantPresence, "%d rows belong to no dataset that can be read", d.Len())})
	outcome := "%d are kept under this name, in the order of writing, with no schema and no names of classes; " +
		"they may be of several datasets, removed ones too, whose classes are numbered differently"
	rows, err := s.copyRows(d, name, (*Batch).Key)
	if _, twice := errors.AsType[*DuplicateKeyError](err); twice {
		outcome += "; keys repeat, so each is now ROW/KEY"
		rows, err = s.copyRows(d, name, numberedKey)
	}
	s.fail(err)
	s.note(repaired(found, outcome, rows))
}

// numberedKey makes a key distinct by its row, and cuts it if it is then too long.
func numberedKey(b *Batch, i int) string {
	key := fmt.Sprintf("%d/%s", b.Row(i), b.Key(i))
	return strings.ToValidUTF8(key[:min(len(key), MaxKeySize)], "")
}
