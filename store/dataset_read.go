package store

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// ReadRows fills b with the sequences of these rows, in this order. After an error b is empty.
func (d *Dataset) ReadRows(b *Batch, rows []int) error {
	names, err := d.classNames()
	if err == nil {
		b.reset(d, names, rows)
		err = d.file.Guard(func() error { return d.gather(b) })
	}
	if err == nil && d.sources != nil {
		err = b.readSources(d.sources)
	}
	if err != nil {
		if bad, ok := errors.AsType[*ondisk.RecordError](err); ok {
			err = fmt.Errorf("row %d: %w", rows[bad.Index], err)
		}
		b.reset(nil, nil, nil)
	}
	return d.about(err)
}

func (d *Dataset) gather(b *Batch) error {
	for _, row := range b.rows {
		if uint(row) >= uint(d.m.Rows) {
			return errorf(ErrNotFound, "there is no row %d among the %d", row, d.m.Rows)
		}
		i, place := d.places.Find(row)
		block := &d.blocks[i]
		if block.Len() == 0 {
			return fmt.Errorf("row %d: %v is missing: %w", row, d.m.Blocks[i], ErrCorrupt)
		}
		b.gather.Add(block, place)
	}
	return d.warmth.Copy(&b.gather, &b.buf)
}

// At returns the sequence of a row. The caller owns it.
func (d *Dataset) At(row int) (Sequence, error) {
	b := scratchBatches.Get().(*Batch)
	defer b.recycle()
	if err := d.ReadRows(b, []int{row}); err != nil {
		return Sequence{}, err
	}
	return b.sequence(0, b.Key(0), slices.Clone(b.Data(0))), nil
}

// Get returns the sequence with a key. The caller owns it.
func (d *Dataset) Get(key string) (Sequence, error) {
	b := scratchBatches.Get().(*Batch)
	defer b.recycle()
	if err := d.ReadKeys(b, []string{key}); err != nil {
		return Sequence{}, err
	}
	return b.sequence(0, key, slices.Clone(b.Data(0))), nil
}

// All yields every sequence in row order, and stops after an error. The caller owns them.
func (d *Dataset) All() iter.Seq2[Sequence, error] {
	return func(yield func(Sequence, error) bool) {
		for b, err := range d.Scan() {
			if err != nil {
				yield(Sequence{}, err)
				return
			}
			for i := range b.Len() {
				if !yield(b.Sequence(i), nil) {
					return
				}
			}
		}
	}
}

// Scan is All without the copies: it yields the sequences in batches, each valid until the next.
func (d *Dataset) Scan() iter.Seq2[*Batch, error] {
	const blocksAhead = 8
	return func(yield func(*Batch, error) bool) {
		b := scratchBatches.Get().(*Batch)
		defer b.recycle()
		var rows []int
		for i := range d.blocks {
			if i%blocksAhead == 0 {
				d.readAhead(i, i+2*blocksAhead)
			}
			rows = rows[:0]
			for row := d.places.First(i); row < d.places.First(i+1); row++ {
				rows = append(rows, row)
			}
			if err := d.ReadRows(b, rows); err != nil {
				yield(nil, err)
				return
			}
			if !yield(b, nil) {
				return
			}
		}
	}
}

// readAhead has the disk start on blocks from to to-1.
func (d *Dataset) readAhead(from, to int) {
	_ = d.file.Guard(func() error {
		for i := from; i < min(to, len(d.blocks)); i++ {
			block := d.blocks[i].Block()
			blocks.WillNeed(block[:min(len(block), recordBlockSize)])
		}
		return nil
	})
}
