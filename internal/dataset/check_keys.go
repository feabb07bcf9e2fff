package dataset

import (
	"errors"
	"slices"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// sweepKeys checks the key index by itself, and totals it for comparison with the records.
func (c *datasetCheck) sweepKeys() (damage []audit.Damage) {
	for r := range c.d.keys {
		run := &c.d.keys[r]
		audits, repeats := make([]index.PageAudit, len(run.Blocks)), make([][]audit.Damage, len(run.Blocks))
		c.Sweep(run.Blocks, func(worker, number int) (err error) {
			page := run.pages[number][min(ondisk.HeaderSize, len(run.pages[number])):]
			var twins []byte
			err = c.File.Guard(func() error {
				audits[number] = run.Audit(number, page)
				if audits[number].Twins || r > 0 {
					twins = slices.Clone(page)
				}
				return nil
			})
			if err == nil {
				repeats[number], err = c.repeatedKey(&c.Workers[worker].Batch, c.d.keys[:r], twins)
			}
			if errors.Is(err, errs.ErrCorrupt) {
				return nil // whichever block is damaged is reported by itself
			}
			return err
		}, nil)
		if bad := c.CheckBlocks("its key index", run.Blocks...); bad != nil {
			damage = append(damage, bad...)
			continue
		}
		for _, page := range audits {
			c.indexed.Keys, c.indexed.Sum = c.indexed.Keys+page.Keys, c.indexed.Sum+page.Sum
		}
		if slices.ContainsFunc(audits, func(a index.PageAudit) bool { return a.Misplaced }) {
			damage = append(damage, audit.Broken(audit.InvariantKeys, "a search of its key index would miss some keys"))
		}
		damage = append(damage, slices.Concat(repeats...)...)
	}
	return damage
}

// repeatedKey looks for a key of a page that a row before it has too, in that page or an earlier run.
func (c *datasetCheck) repeatedKey(b *batch.Batch, earlier []keyRunReader, page []byte) (_ []audit.Damage, err error) {
	var last index.KeyHash
	var twins []int // rows with the hash last
	for row, hash := range index.KeysOf(page) {
		if hash != last || len(twins) == 0 {
			if twins, err = c.d.candidates(twins[:0], earlier, hash); err != nil {
				return nil, err
			}
		}
		last = hash
		twins = append(twins, row)
		if len(twins) == 1 {
			continue
		}
		if err := c.d.ReadRows(b, twins); errors.Is(err, errs.ErrNotFound) {
			continue // compareKeys reports it
		} else if err != nil {
			return nil, err
		}
		for i, twin := range twins[:len(twins)-1] {
			if key := b.Key(i); key == b.Key(len(twins)-1) {
				return []audit.Damage{audit.Broken(audit.InvariantKeys, "rows %d and %d both have the key %q", twin, row, key)}, nil
			}
		}
	}
	return nil, nil
}

func (c *datasetCheck) compareKeys() []audit.Damage {
	if c.tally.keySum != c.indexed.Sum || c.d.keys != nil && c.indexed.Keys != c.d.m.Rows {
		return []audit.Damage{audit.Broken(audit.InvariantKeys, "its key index does not have the keys of its records")}
	}
	return nil
}
