package store

import (
	"errors"
	"slices"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// sweepKeys checks the key index by itself, and totals it for comparison with the records.
func (c *datasetCheck) sweepKeys() (damage []Damage) {
	for r := range c.d.keys {
		run := &c.d.keys[r]
		audits, repeats := make([]index.PageAudit, len(run.Blocks)), make([][]Damage, len(run.Blocks))
		c.sweep(run.Blocks, func(worker, number int) (err error) {
			page := run.pages[number][min(ondisk.HeaderSize, len(run.pages[number])):]
			var twins []byte
			err = c.file.Guard(func() error {
				if audits[number] = run.Audit(number, page); audits[number].Twins || r > 0 {
					twins = slices.Clone(page)
				}
				return nil
			})
			if err == nil {
				repeats[number], err = c.repeatedKey(&c.workers[worker].batch, c.d.keys[:r], twins)
			}
			if errors.Is(err, ErrCorrupt) {
				return nil // whichever block is damaged is reported by itself
			}
			return err
		}, nil)
		if bad := c.check("its key index", run.Blocks...); bad != nil {
			damage = append(damage, bad...)
			continue
		}
		for _, audit := range audits {
			c.indexed.Keys, c.indexed.Sum = c.indexed.Keys+audit.Keys, c.indexed.Sum+audit.Sum
		}
		if slices.ContainsFunc(audits, func(a index.PageAudit) bool { return a.Misplaced }) {
			damage = append(damage, broken(invariantKeys, "a search of its key index would miss some keys"))
		}
		damage = append(damage, slices.Concat(repeats...)...)
	}
	return damage
}

// repeatedKey looks for a key of a page that a row before it has too, in that page or an earlier run.
func (c *datasetCheck) repeatedKey(b *Batch, earlier []keyRunReader, page []byte) (_ []Damage, err error) {
	var last index.KeyHash
	var twins []int // rows with the hash last
	for row, hash := range index.KeysOf(page) {
		if hash != last || len(twins) == 0 {
			if twins, err = c.d.candidates(twins[:0], earlier, hash); err != nil {
				return nil, err
			}
		}
		if last, twins = hash, append(twins, row); len(twins) == 1 {
			continue
		}
		if err := c.d.ReadRows(b, twins); errors.Is(err, ErrNotFound) {
			continue // compareKeys reports it
		} else if err != nil {
			return nil, err
		}
		for i, twin := range twins[:len(twins)-1] {
			if key := b.Key(i); key == b.Key(len(twins)-1) {
				return []Damage{broken(invariantKeys, "rows %d and %d both have the key %q", twin, row, key)}, nil
			}
		}
	}
	return nil, nil
}

func (c *datasetCheck) compareKeys() []Damage {
	if c.tally.keySum != c.indexed.Sum || c.d.keys != nil && c.indexed.Keys != c.d.m.Rows {
		return []Damage{broken(invariantKeys, "its key index does not have the keys of its records")}
	}
	return nil
}
