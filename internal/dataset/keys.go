package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// keyRun is one hash table of a dataset's key index.
type keyRun struct {
	index.KeyRun `msgpack:"shape,noinline"`
	Blocks       blocks.Refs `msgpack:"blocks"`
}

// A keyRunReader probes mapped pages without checking them, since a row that it finds is
// confirmed by that row's own record. Only to say that a key is absent must a page be checked.
type keyRunReader struct {
	keyRun
	pages   [][]byte
	checked []atomic.Bool
}

func (d *Dataset) openKeys() {
	for _, run := range d.m.Keys {
		d.keys = append(d.keys, keyRunReader{run, d.file.Map(run.Blocks...), make([]atomic.Bool, len(run.Blocks))})
	}
}

// home returns the mapped slots from which to probe for h.
func (r *keyRunReader) home(h index.KeyHash) []byte {
	page, offset := r.Home(h)
	return r.pages[page][min(ondisk.HeaderSize+offset, len(r.pages[page])):]
}

// ReadKeys fills b with the sequences of these keys, in this order.
// A missing key is ErrNotFound. After an error b is empty.
func (d *Dataset) ReadKeys(b *batch.Batch, keys []string) error {
	c := batch.Of(b)
	c.Guesses = batch.Resized(c.Guesses, len(keys))
	if d.read(b, func() []int { return d.guessRows(c, keys) }, d.gather) == nil && (d.keys == nil || batch.HasKeys(b, keys)) {
		return nil
	}
	// A key is missing, shares its hash with another, or is on a damaged page.
	for i, key := range keys {
		row, err := d.rowOf(key)
		if err != nil {
			batch.Clear(b)
			return err
		}
		c.Guesses[i] = row
	}
	return d.ReadRows(b, c.Guesses)
}

// guessRow returns the first row with the hash of a key, or -1. The caller is inside Guard.
func (d *Dataset) guessRow(key string) int {
	if d.keys == nil {
		return batch.ParseRow(key)
	}
	return d.firstWith(index.HashKey(key))
}

func (d *Dataset) firstWith(h index.KeyHash) (row int) {
	for i := range d.keys {
		row, _ = index.Probe(d.keys[i].home(h), h)
		if row >= 0 {
			break
		}
	}
	return row
}

// guessRows is guessRow for many keys. It fills c.Guesses, and returns that.
func (d *Dataset) guessRows(c *batch.Contents, keys []string) []int {
	if d.keys == nil || len(keys) == 1 {
		for i, key := range keys {
			c.Guesses[i] = d.guessRow(key)
		}
		return c.Guesses
	}
	c.Hashes = c.Hashes[:0]
	for _, key := range keys {
		c.Hashes = append(c.Hashes, index.HashKey(key))
	}
	for i := range d.keys {
		c.Touched = d.keys[i].touch(c.Hashes, d.residency.Cold())
	}
	for i, h := range c.Hashes {
		c.Guesses[i] = d.firstWith(h)
	}
	return c.Guesses
}

// touch loads the slots of many hashes with no branch on their contents, so that the misses overlap.
func (r *keyRunReader) touch(hashes []index.KeyHash, cold bool) (sum byte) {
	const likely = 48 // bytes that a probe reads
	for i := 0; cold && i < len(hashes); i++ {
		slots := r.home(hashes[i])
		blocks.WillNeed(slots[:min(len(slots), likely)])
	}
	for _, h := range hashes {
		if slots := r.home(h); len(slots) >= likely {
			sum += slots[0] + slots[likely-1]
		}
	}
	return sum
}

// rowOf finds a key with every check.
func (d *Dataset) rowOf(key string) (int, error) {
	if row := batch.ParseRow(key); d.keys == nil && row >= 0 && row < d.m.Rows {
		return row, nil
	}
	rows, err := d.candidates(nil, d.keys, index.HashKey(key))
	if err != nil {
		return 0, d.about(fmt.Errorf("key %q: %w", key, err))
	}
	for _, row := range rows {
		seq, err := d.At(row)
		if err != nil {
			return 0, fmt.Errorf("key %q: %w", key, err)
		}
		if seq.Key == key {
			return row, nil
		}
	}
	return 0, errs.NotFoundf("dataset %q has no key %q", d.name, key)
}

// candidates appends every row that has the hash h in these runs.
func (d *Dataset) candidates(rows []int, runs []keyRunReader, h index.KeyHash) ([]int, error) {
	for i := range runs {
		run := &runs[i]
		err := d.file.Guard(func() error {
			for row, rest := index.Probe(run.home(h), h); row >= 0; row, rest = index.Probe(rest, h) {
				rows = append(rows, row)
			}
			return nil
		})
		// After the probe, since a writer may reuse the page of a reader that has no lock.
		if page, _ := run.Home(h); err == nil && !run.checked[page].Load() {
			err = d.file.Check(run.Blocks[page])
			run.checked[page].Store(err == nil && d.file.Steady())
		}
		if err != nil {
			return nil, fmt.Errorf("key index: %w", err)
		}
	}
	return rows, nil
}

// maxBufferedKeys bounds a writer's memory, at 12 bytes a key. Tests lower it.
var maxBufferedKeys = 12 << 20

// A keyWriter extends a dataset's key index, and finds duplicate keys. While
// every key is a row number there is no index. From the first other key on, it has all rows.
type keyWriter struct {
	w       *Writer
	buffer  *index.KeyBuffer
	spilled []keyRun
}

// add notes a row's key, which is "" for its number.
func (k *keyWriter) add(key string, row int) error {
	if k.buffer == nil {
		if key == "" && k.w.m.Keys == nil {
			return nil
		}
		k.buffer = new(index.KeyBuffer)
		for earlier := 0; earlier < row && k.w.m.Keys == nil; earlier++ {
			if err := k.add("", earlier); err != nil {
				return err
			}
		}
	}
	if k.buffer.Len() == maxBufferedKeys {
		run, err := k.merge(nil, nil)
		if err != nil {
			return err
		}
		k.spilled = append(k.spilled, run)
	}
	if key == "" {
		digits := strconv.AppendInt(k.w.scratch[:0], int64(row), 10)
		key = unsafe.String(&digits[0], len(digits))
	}
	k.buffer.Add(index.HashKey(key), row)
	return nil
}

// finish returns the index's runs. Each is over twice the size of the next,
// so that there are few, and a key is rewritten only a few times however it was appended.
func (k *keyWriter) finish() ([]keyRun, error) {
	old := k.w.m.Keys
	if k.buffer == nil {
		return old, nil
	}
	keys := k.buffer.Len() + len(k.spilled)*maxBufferedKeys
	kept := len(old)
	for ; kept > 0 && old[kept-1].Keys <= 2*keys; kept-- {
		keys += old[kept-1].Keys
	}
	if len(k.spilled) > 0 {
		if err := k.w.stage.Flush(); err != nil {
			return nil, err
		}
	}
	run, err := k.merge(slices.Concat(old[kept:], k.spilled), func(slots []index.KeySlot) error {
		return k.findDuplicate(slots, kept)
	})
	return append(old[:kept:kept], run), err
}

func (k *keyWriter) merge(runs []keyRun, inspect func([]index.KeySlot) error) (merged keyRun, err error) {
	sources := make([]index.KeySource, len(runs))
	for i, run := range runs {
		var block []byte
		sources[i] = index.KeySource{KeyRun: run.KeyRun, Page: func(page int) (_ []byte, err error) {
			if block, err = k.w.library.keeper.File.Read(block, run.Blocks[page]); err != nil {
				return nil, fmt.Errorf("key index: %w", err)
			}
			return block[ondisk.HeaderSize:], nil
		}}
	}
	merged.KeyRun, err = k.buffer.Merge(sources, inspect, func(page []byte) error {
		ref, err := k.w.stage.PutPayload(ondisk.KindIndex, page)
		merged.Blocks = append(merged.Blocks, ref)
		return err
	})
	return merged, err
}

// findDuplicate compares the keys of rows that share a hash, among sorted slots and the first kept old runs.
func (k *keyWriter) findDuplicate(slots []index.KeySlot, kept int) (err error) {
	var earlier []int
	for i, slot := range slots {
		if i == 0 || slots[i-1].Hash() != slot.Hash() {
			earlier = earlier[:0]
			if kept > 0 {
				if earlier, err = k.w.base.candidates(earlier, k.w.base.keys[:kept], slot.Hash()); err != nil {
					return err
				}
			}
		}
		for _, row := range earlier {
			first, err := k.w.keyOf(row)
			if err != nil {
				return err
			}
			second, err := k.w.keyOf(slot.Row())
			if err != nil {
				return err
			}
			if first == second {
				return &DuplicateKeyError{first, [2]int{row, slot.Row()}}
			}
		}
		earlier = append(earlier, slot.Row())
	}
	return nil
}

// A DuplicateKeyError names a key that two rows would share. It is ErrExists.
type DuplicateKeyError struct {
	Key  string
	Rows [2]int // ascending
}

func (e *DuplicateKeyError) Error() string {
	return fmt.Sprintf("duplicate key %q, in rows %d and %d", e.Key, e.Rows[0], e.Rows[1])
}

// Unwrap returns ErrExists.
func (e *DuplicateKeyError) Unwrap() error { return errs.ErrExists }
