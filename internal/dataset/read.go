package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// ReadRows fills b with the sequences of these rows, in this order. After an error b is empty.
func (d *Dataset) ReadRows(b *batch.Batch, rows []int) error {
	return d.read(b, func() []int { return rows }, d.gather)
}

// read fills b with the rows that choose returns, which gather copies. Both run inside Guard.
func (d *Dataset) read(b *batch.Batch, choose func() []int, gather func(*batch.Contents) error) error {
	names, _ := d.classNames() // classMap has the same error
	classes, err := d.classMap()
	if err == nil {
		err = d.file.Guard(func() error {
			c := batch.Start(b, d.pin, names, choose())
			c.ClassIDs = classes.ids
			return gather(c)
		})
	}
	if err == nil && d.sources != nil {
		err = d.sources.fill(b)
	}
	if err != nil {
		if bad, ok := errors.AsType[*ondisk.RecordError](err); ok {
			err = fmt.Errorf("row %d: %w", b.Row(bad.Index), err)
		}
		batch.Clear(b)
	}
	return d.about(err)
}

func (d *Dataset) gather(c *batch.Contents) error {
	for _, row := range c.Rows {
		if uint(row) >= uint(d.m.Rows) {
			return errs.NotFoundf("there is no row %d among the %d", row, d.m.Rows)
		}
		i, place := d.places.Find(row)
		block := &d.blocks[i]
		if block.Len() == 0 {
			return fmt.Errorf("row %d: %v is missing: %w", row, d.m.Blocks[i], errs.ErrCorrupt)
		}
		c.Gather.Add(block, place)
	}
	return d.residency.Copy(&c.Gather, &c.Buf)
}

// gatherBlock is gather for rows that are all those of one block.
func (d *Dataset) gatherBlock(c *batch.Contents) error {
	i, _ := d.places.Find(c.Rows[0])
	if d.blocks[i].Len() == 0 {
		return d.gather(c)
	}
	c.Gather.AddAll(&d.blocks[i])
	return d.residency.Copy(&c.Gather, &c.Buf)
}

// At returns the sequence of a row. The caller owns it.
func (d *Dataset) At(row int) (seq batch.Sequence, _ error) {
	if d.readOne(&seq, "", row) {
		return seq, nil
	}
	b := batch.Borrow()
	defer batch.Return(b)
	if err := d.ReadRows(b, []int{row}); err != nil {
		return batch.Sequence{}, err
	}
	return batch.SequenceWith(b, 0, b.Key(0), slices.Clone(b.Data(0))), nil
}

// Get returns the sequence with a key. The caller owns it.
func (d *Dataset) Get(key string) (seq batch.Sequence, _ error) {
	if d.readOne(&seq, key, -1) {
		return seq, nil
	}
	b := batch.Borrow()
	defer batch.Return(b)
	if err := d.ReadKeys(b, []string{key}); err != nil {
		return batch.Sequence{}, err
	}
	return batch.SequenceWith(b, 0, key, slices.Clone(b.Data(0))), nil
}

// readOne is the short way to the sequence of a key, or of a row if that is "". It reports
// false for all that is unusual, such as damage or a missing key, which a batch then explains.
func (d *Dataset) readOne(seq *batch.Sequence, key string, row int) (ok bool) {
	names, err := d.classNames()
	if err != nil || d.sources != nil {
		return false
	}
	err = d.file.Guard(func() error {
		if key != "" {
			row = d.guessRow(key)
		}
		if uint(row) >= uint(d.m.Rows) {
			return nil
		}
		i, place := d.places.Find(row)
		if d.blocks[i].Len() == 0 {
			return nil
		}
		record, found := d.blocks[i].Record(place)
		if !found {
			return nil
		}
		d.residency.Read(record.Bytes, func() {
			meta, data := record.Parts()
			e := ondisk.ParseEntry(meta)
			if key == "" {
				key = batch.KeyOf(e, row)
			} else if !batch.HasKey(e, row, key) {
				return
			}
			seq.Key, seq.Samples, seq.Label = key, e.Samples, batch.LabelOf(names, e.Class)
			seq.Data = bytes.Clone(data)
			ok = record.Matches(meta, seq.Data)
		})
		return nil
	})
	runtime.KeepAlive(d) // and with it the pin
	return ok && err == nil
}

// All yields every sequence in row order, and stops after an error. The caller owns them.
func (d *Dataset) All() iter.Seq2[batch.Sequence, error] {
	return func(yield func(batch.Sequence, error) bool) {
		for b, err := range d.Scan() {
			if err != nil {
				yield(batch.Sequence{}, err)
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
func (d *Dataset) Scan() iter.Seq2[*batch.Batch, error] {
	return func(yield func(*batch.Batch, error) bool) {
		b := batch.Borrow()
		defer batch.Return(b)
		var ahead sync.WaitGroup
		defer ahead.Wait()
		var rows []int
		lot := firstBytes(d.m.Blocks, recordBlockSize) // a small one, for a caller that wants only the first rows
		for i, loaded := 0, 0; i < len(d.blocks); i++ {
			if i == loaded {
				ahead.Wait()
				if i == 0 {
					d.file.PreloadIfCold(lot...)
				}
				loaded += len(lot)
				lot = firstBytes(d.m.Blocks[loaded:], min(4*loaded, 64)*recordBlockSize)
				if len(lot) > 0 {
					next := lot
					ahead.Go(func() { d.file.PreloadIfCold(next...) })
				}
			}
			rows = batch.Span(rows, d.places.First(i), d.places.First(i+1))
			if err := d.read(b, func() []int { return rows }, d.gatherBlock); err != nil {
				yield(nil, err)
				return
			}
			if !yield(b, nil) {
				return
			}
		}
	}
}
