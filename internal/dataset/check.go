package dataset

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// A datasetCheck compares a dataset's records with all that its manifest and indexes say of them.
type datasetCheck struct {
	*audit.Checker
	d     *Dataset   // which gives the locators of a dataset in place, not its data
	files *sourceSet // nil unless they are to be read

	results    []blockResult // of the wave in hand
	firstBlock int

	damage           []audit.Damage
	records, sources audit.Damage // the rows that are damaged in the store, and in a file
	comparable       bool         // until a record or an index is found damaged
	tally            datasetTally
	indexed          index.PageAudit // the totals of the key index
}

// A blockResult is what a worker found in one block.
type blockResult struct {
	sums, sizes, samples []uint32 // by row
	classes              []int32
	keySum               uint64
	records, sources     audit.Damage
	columns              []audit.Damage
}

type kind struct {
	*audit.Checker
	library *Library // of no state, for the files of datasets in place
}

// NewKind returns what checks and mends the datasets of a file.
func NewKind(checker *audit.Checker) audit.Kind {
	return kind{checker, NewLibrary(state.NewKeeper(checker.Path, checker.File))}
}

func (kind) Traits() audit.Traits {
	return audit.Traits{Name: state.KindDataset, Home: audit.InCatalog, Marker: "block_rows"}
}

func (v kind) Close() { v.library.Close() }

func (v kind) Check(o state.Object) []audit.Damage {
	return audit.Of(o, v.Once(o.Manifest, func() []audit.Damage { return v.checkDataset(o.Manifest) }))
}

func (v kind) checkDataset(ref blocks.Ref) []audit.Damage {
	var m Manifest
	if damage := v.CheckManifest("its manifest", ref, &m); damage != nil {
		return damage
	}
	indexes := slices.Clone(m.ClassNames)
	for _, c := range m.columns() {
		indexes = append(indexes, c.Pages...)
	}
	c := &datasetCheck{Checker: v.Checker, damage: v.CheckBlocks("an index", indexes...)}
	var err error
	c.d, err = v.openRemains(m)
	if v.Damaged(err) || v.Err != nil {
		return append(c.damage, audit.Broken(audit.InvariantTotals, "%v", err))
	}
	if m.InPlace && v.ReadSources {
		c.files = v.library.newSourceSet(m.Files)
	}
	c.damage = append(c.damage, c.sweepKeys()...)
	c.comparable, c.tally.chunker.Limit = c.damage == nil, m.ChunkSize
	v.Sweep(m.Blocks, c.inspect, c.around)
	if hashes := v.CheckBlocks("a record block", m.Blocks...); c.records.Count == 0 {
		c.damage = append(c.damage, hashes...)
	} else if hashes != nil && hashes[0].Invariant == audit.InvariantPresence {
		c.records.Invariant, c.records.Detail = hashes[0].Invariant, hashes[0].Detail
	}
	for _, rows := range []audit.Damage{c.records, c.sources} {
		if rows.Count > 0 {
			c.damage = append(c.damage, rows)
		}
	}
	if c.comparable && v.Err == nil {
		c.damage = slices.Concat(c.damage, c.compareTotals(), c.compareKeys())
	}
	return c.damage
}

// openRemains opens a dataset whatever pages of class names it has lost. In place, it gives locators for data.
func (v kind) openRemains(m Manifest) (*Dataset, error) {
	d, err := openManifest(v.File, m)
	if err != nil {
		return nil, err
	}
	v.nameClasses(d)
	return d, nil
}

func (v kind) nameClasses(d *Dataset) {
	var names []string
	for i, ref := range d.m.ClassNames {
		page, err := readNames(v.File, nil, ref)
		if v.Damaged(err) {
			for class := i * classesPerPage; class < min(d.m.Classes, (i+1)*classesPerPage); class++ {
				page = append(page, lostLabel(class))
			}
		}
		names = append(names, page...)
	}
	d.classNames = func() ([]string, error) { return names, nil }
	n, _ := numberingOf(d.m.Schema) // compareTotals reports one that cannot be read
	classes := n.apply(names)
	d.classMap = func() (classMap, error) { return classes, nil }
}

func lostLabel(class int) string { return "lost-class-" + strconv.Itoa(class) }

func (c *datasetCheck) around(from, to int, wave func()) {
	c.results, c.firstBlock = batch.Resized(c.results, to-from), from
	wave()
	for i := range c.results {
		r := &c.results[i]
		audit.Merge(&c.records, r.records)
		audit.Merge(&c.sources, r.sources)
		c.comparable = c.comparable && c.records.Count == 0 && c.Err == nil
		if c.comparable {
			damage := append(r.columns, c.count(r)...)
			c.damage = append(c.damage, damage...)
			c.comparable = damage == nil
		}
	}
}

// inspect reads the records of one block. Workers call it at once, for different blocks.
func (c *datasetCheck) inspect(worker, block int) error {
	d, w, r := c.d, &c.Workers[worker], &c.results[block-c.firstBlock]
	from, to := d.places.First(block), d.places.First(block+1)
	r.records, r.sources, r.columns = audit.Damage{}, audit.Damage{}, nil
	err := c.File.Guard(func() error { return c.transcribe(r, &d.blocks[block], from) })
	if err == nil && c.comparable {
		r.columns, err = c.compareColumns(w, r, from)
	}
	if err == nil && c.files == nil || err != nil && !errors.Is(err, errs.ErrCorrupt) {
		return err
	}
	if err != nil {
		r.records = audit.Broken(audit.InvariantRecords, "records fail their checksums")
	}
	if d.blocks[block].Len() == 0 && (d.keys != nil || c.records.Count >= audit.MaxKeys) {
		audit.AddRows(&r.records, from, to) // the block is missing, and with it the keys
		return nil
	}
	err = batch.ReadIntact(&w.Batch, batch.Span(nil, from, to), d.ReadRows, func(row int, _ error) { c.noteRow(&r.records, row) })
	if err != nil || c.files == nil {
		return err
	}
	return batch.ReadIntact(&w.Batch, slices.Clone(batch.Of(&w.Batch).Rows), withSources(d, c.files), func(row int, why error) {
		if r.sources.Count == 0 {
			r.sources = audit.Broken(audit.InvariantSources, "%v", why)
		}
		c.noteRow(&r.sources, row)
	})
}

// withSources returns the ReadRows of a dataset in place, from one that gives its locators.
func withSources(d *Dataset, files *sourceSet) func(*batch.Batch, []int) error {
	return func(b *batch.Batch, rows []int) error {
		if err := d.ReadRows(b, rows); err != nil {
			return err
		}
		return files.fill(b)
	}
}

// transcribe checks a block's records, from row first on, and notes in r what they say of themselves.
func (c *datasetCheck) transcribe(r *blockResult, block *ondisk.Records, first int) error {
	n := block.Len()
	r.sums, r.sizes, r.samples, r.classes = batch.Resized(r.sums, n), batch.Resized(r.sizes, n), batch.Resized(r.samples, n), batch.Resized(r.classes, n)
	anyMeta, err := c.d.describe(block, r.sums, r.sizes)
	if err != nil {
		return err
	}
	samples, classes, indexed := r.samples[:n], r.classes[:n], c.d.keys != nil
	r.keySum = 0
	if !anyMeta && !indexed {
		for i := range samples {
			samples[i], classes[i] = 1, -1
		}
		return nil
	}
	var digits [20]byte
	var keySum uint64
	for i := range samples {
		meta, _ := block.Unchecked(i)
		e := ondisk.ParseEntry(meta)
		samples[i], classes[i] = uint32(e.Samples), int32(e.Class)
		if indexed && len(e.Key) == 0 {
			e.Key = strconv.AppendInt(digits[:0], int64(first+i), 10)
		}
		if len(e.Key) > 0 {
			keySum += index.KeyTerm(index.HashKey(unsafe.String(&e.Key[0], len(e.Key))), first+i)
		}
	}
	r.keySum = keySum
	return nil
}

// noteRow adds an unreadable row, with its key if what is left of it agrees with the key index.
func (c *datasetCheck) noteRow(to *audit.Damage, row int) {
	d := c.d
	audit.AddRows(to, row, row+1)
	guesses := []string{strconv.Itoa(row)}
	if d.keys == nil {
		to.Keys = append(to.Keys, guesses[0])
		return
	}
	if i, place := d.places.Find(row); d.blocks[i].Len() > 0 {
		_ = d.file.Guard(func() error {
			meta, _ := d.blocks[i].Unchecked(place)
			guesses = append(guesses, string(ondisk.ParseEntry(meta).Key))
			return nil
		})
	}
	for _, key := range guesses {
		if rows, _ := d.candidates(nil, d.keys, index.HashKey(key)); slices.Contains(rows, row) {
			to.Keys = append(to.Keys, key)
			return
		}
	}
}

func (c *datasetCheck) compareColumns(w *audit.Worker, r *blockResult, first int) ([]audit.Damage, error) {
	sizes, err1 := compareColumn("size", &c.d.sizes, &w.Unsigned, r.sizes, first)
	samples, err2 := compareColumn("sample count", &c.d.sampleCounts, &w.Unsigned, r.samples, first)
	classes, err3 := compareColumn("class", &c.d.labels, &w.Signed, r.classes, first)
	return slices.Concat(sizes, samples, classes), cmp.Or(err1, err2, err3)
}

func compareColumn[T int32 | uint32](what string, stored *column.Reader, buf *[]T, found []T, first int) ([]audit.Damage, error) {
	*buf = batch.Resized(*buf, len(found))
	stated := *buf
	err := column.Read(stored, stated, first)
	misfits := []error{errs.ErrCorrupt, errs.ErrNotFound, intarray.ErrRange, intarray.ErrOverflow}
	if slices.ContainsFunc(misfits, func(e error) bool { return errors.Is(err, e) }) {
		return []audit.Damage{audit.Broken(audit.InvariantTotals, "the %s column: %v", what, err)}, nil
	} else if err != nil || bytesOf(stated) == bytesOf(found) {
		return nil, err
	}
	i := 0
	for stated[i] == found[i] {
		i++
	}
	return audit.Disagree(audit.InvariantTotals, "the "+what+" of row "+strconv.Itoa(first+i), stated[i], found[i]), nil
}

// bytesOf lets slices be compared many values at a time.
func bytesOf[T int32 | uint32](values []T) string {
	return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
