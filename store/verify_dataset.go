package store

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// A datasetCheck compares a dataset's records with all that its manifest and indexes say of them.
type datasetCheck struct {
	*verifier
	d     *Dataset // which gives the locators of a dataset in place, not its data
	files *sourceSet

	// The rows of the wave in hand, from first on, as their records have them.
	first          int
	firstBlock     int
	sums           []uint32
	sizes, samples []uint32
	classes        []int32
	keySums        []uint64    // by worker: see keyTerm
	unreadable     [][2]Damage // by block, like rows

	damage     []Damage
	rows       [2]Damage // of bad records, and of records whose data in a file is bad
	comparable bool      // until a record or an index is found damaged
	tally      datasetTally
}

func (v *verifier) dataset(ref blocks.Ref) []Damage {
	var m datasetManifest
	if damage := v.manifest("its manifest", ref, &m); damage != nil {
		return damage
	}
	indexes, _ := v.file.Children(ref)
	indexes = slices.DeleteFunc(indexes, func(r blocks.Ref) bool { return r.Kind == codec.KindSequences })
	c := &datasetCheck{verifier: v, damage: v.check("an index", indexes...), keySums: make([]uint64, len(v.batches))}
	var err error
	if c.d, err = v.openRemains(m); v.damaged(err) || v.err != nil {
		return append(c.damage, broken(invariantTotals, "%v", err))
	}
	if m.InPlace && v.readSources {
		c.files = v.store.newSourceSet(m.Files)
	}
	c.comparable, c.tally.chunker.Limit = c.damage == nil, m.ChunkSize
	v.sweep(m.Blocks, c.inspect, c.around)
	if hashes := v.check("a record block", m.Blocks...); c.rows[0].Count == 0 {
		c.damage = append(c.damage, hashes...)
	} else if hashes != nil && hashes[0].Invariant == invariantPresence {
		c.rows[0].Invariant, c.rows[0].Detail = hashes[0].Invariant, hashes[0].Detail
	}
	for _, rows := range c.rows {
		if rows.Count > 0 {
			c.damage = append(c.damage, rows)
		}
	}
	if c.comparable && v.err == nil {
		c.damage = slices.Concat(c.damage, c.compareTotals(), c.compareKeys())
	}
	return c.damage
}

// openRemains opens a dataset whatever pages of class names it has lost. In place, it gives locators for data.
func (v *verifier) openRemains(m datasetManifest) (*Dataset, error) {
	d := &Dataset{file: v.file, m: m}
	if err := d.open(); err != nil {
		return nil, err
	}
	if d.places.Rows() != m.Rows {
		return nil, errorf(ErrCorrupt, "its blocks have %d rows, not %d", d.places.Rows(), m.Rows)
	}
	v.nameClasses(d)
	return d, nil
}

func (v *verifier) nameClasses(d *Dataset) {
	var names []string
	for i, ref := range d.m.ClassNames {
		page, err := (&Dataset{file: v.file, m: datasetManifest{ClassNames: blocks.Refs{ref}}}).loadClassNames()
		if v.damaged(err) {
			for class := i * classesPerPage; class < min(d.m.Classes, (i+1)*classesPerPage); class++ {
				page = append(page, lostLabel(class))
			}
		}
		names = append(names, page...)
	}
	d.classNames = func() ([]string, error) { return names, nil }
}

func lostLabel(class int) string { return "lost-class-" + strconv.Itoa(class) }

func (c *datasetCheck) around(from, to int, wave func()) {
	c.first = c.d.places.First(from)
	n := c.d.places.First(to) - c.first
	c.sums, c.sizes, c.samples, c.classes = resized(c.sums, n), resized(c.sizes, n), resized(c.samples, n), resized(c.classes, n)
	c.unreadable = make([][2]Damage, to-from)
	c.firstBlock = from
	wave()
	for _, found := range c.unreadable {
		for i, d := range found {
			all := &c.rows[i]
			all.Invariant, all.Detail = cmp.Or(all.Invariant, d.Invariant), cmp.Or(all.Detail, d.Detail)
			all.Keys = append(all.Keys, d.Keys[:min(len(d.Keys), maxDamagedKeys-len(all.Keys))]...)
			for _, run := range d.Rows {
				all.addRows(run[0], run[1]+1)
			}
		}
	}
	if c.comparable = c.comparable && c.rows[0].Count == 0 && c.err == nil; c.comparable {
		damage := slices.Concat(
			compareColumn(c, "size", &c.d.sizes, c.sizes),
			compareColumn(c, "sample count", &c.d.sampleCounts, c.samples),
			compareColumn(c, "class", &c.d.labels, c.classes),
			c.count())
		c.damage, c.comparable = append(c.damage, damage...), damage == nil
	}
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// inspect reads the records of one block. Workers call it at once, for different blocks.
func (c *datasetCheck) inspect(worker, block int) error {
	d, b, found := c.d, &c.batches[worker], &c.unreadable[block-c.firstBlock]
	from, to := d.places.First(block), d.places.First(block+1)
	c.verifier.rows[worker] = span(c.verifier.rows[worker], from, to)
	rows := c.verifier.rows[worker]
	err := readIntact(b, rows, d.ReadRows, func(row int, _ error) {
		found[0].Invariant, found[0].Detail = invariantRecords, "records fail their checksums"
		c.noteRow(&found[0], row)
	})
	if err == nil && found[0].Count == 0 {
		err = d.file.Guard(func() error {
			c.transcribe(b, &d.blocks[block], &c.keySums[worker])
			return nil
		})
	}
	if err != nil || c.files == nil {
		return err
	}
	return readIntact(b, slices.Clone(b.rows), withSources(d, c.files), func(row int, why error) {
		if found[1].Count == 0 {
			found[1] = broken(invariantSources, "%v", why)
		}
		c.noteRow(&found[1], row)
	})
}

// withSources returns the ReadRows of a dataset in place, from one that gives its locators.
func withSources(d *Dataset, files *sourceSet) func(*Batch, []int) error {
	return func(b *Batch, rows []int) error {
		if err := d.ReadRows(b, rows); err != nil {
			return err
		}
		return b.readSources(files)
	}
}

func (c *datasetCheck) transcribe(b *Batch, block *codec.Records, keySum *uint64) {
	at, n := b.rows[0]-c.first, b.Len()
	sums, sizes, samples, classes := c.sums[at:at+n], c.sizes[at:at+n], c.samples[at:at+n], c.classes[at:at+n]
	indexed, inPlace := c.d.m.Keys != nil, c.d.m.InPlace
	var keys uint64
	var digits [20]byte
	for i := range sums {
		data := b.gather.Data(i, i+1)
		e := index.Entry{Class: -1, Samples: 1}
		if meta := b.gather.Meta(i); len(meta) > 0 {
			e = index.ParseEntry(meta)
		}
		if inPlace {
			l := parseLocator(data)
			sums[i], sizes[i] = l.sum, uint32(l.size)
		} else {
			sums[i], _ = block.Unchecked(i)
			sizes[i] = uint32(len(data))
		}
		samples[i], classes[i] = uint32(e.Samples), int32(e.Class)
		if indexed && len(e.Key) == 0 {
			e.Key = strconv.AppendInt(digits[:0], int64(b.rows[i]), 10)
		}
		if len(e.Key) > 0 {
			keys += keyTerm(index.HashKey(unsafe.String(&e.Key[0], len(e.Key))), b.rows[i])
		}
	}
	*keySum += keys
}

// noteRow adds an unreadable row, with its key if what is left of it agrees with the key index.
func (c *datasetCheck) noteRow(to *Damage, row int) {
	d := c.d
	to.addRows(row, row+1)
	guesses := []string{strconv.Itoa(row)}
	if d.keys == nil {
		to.Keys = append(to.Keys, guesses[0])
		return
	}
	if i, place := d.places.Find(row); d.blocks[i].Len() > 0 {
		_ = d.file.Guard(func() error {
			_, meta := d.blocks[i].Unchecked(place)
			guesses = append(guesses, string(index.ParseEntry(meta).Key))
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

func compareColumn[T int32 | uint32](c *datasetCheck, what string, column *columnReader, found []T) []Damage {
	var buf [4096]T
	row := c.first
	for part := range slices.Chunk(found, len(buf)) {
		stated := buf[:len(part)]
		if err := readColumn(column, stated, row); errors.Is(err, ErrNotFound) || errors.Is(err, intarray.ErrRange) ||
			errors.Is(err, intarray.ErrOverflow) || c.damaged(err) {
			return []Damage{broken(invariantTotals, "the %s column: %v", what, err)}
		}
		for i, value := range part {
			if stated[i] != value {
				return disagree(invariantTotals, "the "+what+" of row "+strconv.Itoa(row+i), stated[i], value)
			}
		}
		row += len(part)
	}
	return nil
}

// A datasetTally is what a writer would have made of the rows so far.
type datasetTally struct {
	sum               uint64
	classes, versions int
	chunker           index.Chunker
	chunks            []index.Chunk
}

// count adds the wave's rows to the tally.
func (c *datasetCheck) count() []Damage {
	t, versions := &c.tally, c.d.m.Versions
	names, _ := c.d.classNames()
	sum := t.sum
	for i, size := range c.sizes {
		if class := int(c.classes[i]); class >= t.classes {
			if class > t.classes || class >= len(names) {
				return []Damage{broken(invariantTotals, "row %d has class %d, after %d classes of %d", c.first+i, class, t.classes, len(names))}
			}
			sum, t.classes = fold(sum, xxh3.HashString(names[class])), class+1
		}
		sum = fold(sum, uint64(c.sums[i])<<32|uint64(size))
		if closed, ok := t.chunker.Add(int(c.samples[i]), int(size)); ok {
			t.chunks = append(t.chunks, closed)
		}
		if t.versions < len(versions) && versions[t.versions].Rows == c.first+i+1 && versions[t.versions].Sum == sum {
			t.versions++
		}
	}
	t.sum = sum
	return nil
}

func (c *datasetCheck) compareTotals() []Damage {
	m, t := &c.d.m, &c.tally
	var chunks []sampler.Chunk
	var total index.Chunk
	for _, chunk := range append(t.chunks, t.chunker.Open)[:len(t.chunks)+min(m.Rows, 1)] {
		chunks = append(chunks, sampler.Chunk{First: total.Rows, Rows: chunk.Rows, Samples: chunk.Samples, Bytes: chunk.Bytes})
		total = index.Chunk{Rows: total.Rows + chunk.Rows, Samples: total.Samples + chunk.Samples, Bytes: total.Bytes + chunk.Bytes}
	}
	names, _ := c.d.classNames()
	damage := slices.Concat(
		disagree(invariantTotals, "the number of samples", m.Samples, total.Samples),
		disagree(invariantTotals, "the number of bytes", m.Bytes, total.Bytes),
		disagree(invariantTotals, "the number of classes", m.Classes, t.classes),
		disagree(invariantTotals, "the number of class names", m.Classes, len(names)),
		disagree(invariantTotals, "the length of each column", [3]int{m.Sizes.Len, m.SampleCounts.Len, m.Labels.Len}, [3]int{m.Rows, m.Rows, m.Rows}))
	if t.versions != len(m.Versions) || m.version().Rows != m.Rows {
		damage = append(damage, broken(invariantTotals, "its fingerprint is not that of its records"))
	}
	if m.Chunks.Len%3 != 0 {
		return append(damage, broken(invariantTotals, "its list of chunks is cut short"))
	}
	if stated, err := c.d.Chunks(); c.damaged(err) || !slices.Equal(stated, chunks) {
		damage = append(damage, broken(invariantTotals, "its chunks are not those of its records"))
	}
	return damage
}
