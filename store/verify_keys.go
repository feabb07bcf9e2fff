package store

import (
	"math/bits"
	"slices"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/index"
)

// keyTerm is a key's part in a sum that does not depend on order. If the records and the
// index give the same sum they have the same keys in the same rows, and no lookup was needed.
func keyTerm(hash index.KeyHash, row int) uint64 {
	high, low := bits.Mul64(uint64(hash)|1, fold(0, uint64(row))|1)
	return high ^ low
}

func (c *datasetCheck) compareKeys() []Damage {
	var sum uint64
	for _, part := range c.keySums {
		sum += part
	}
	var page []byte
	keys := 0
	for r := range c.d.keys {
		run := &c.d.keys[r]
		if run.Pages != len(run.Blocks) {
			return disagree(invariantKeys, "the number of key pages", run.Pages, len(run.Blocks))
		}
		for number, ref := range run.Blocks {
			var err error
			if page, err = c.file.Read(page, ref); c.damaged(err) || c.damaged(c.ctx.Err()) || c.err != nil {
				return []Damage{broken(invariantKeys, "%v", err)}
			}
			damage := c.keyPage(r, number, page[codec.HeaderSize:], func(hash index.KeyHash, row int) {
				sum, keys = sum-keyTerm(hash, row), keys+1
			})
			if damage != nil {
				return damage
			}
		}
	}
	if sum != 0 || c.d.keys != nil && keys != c.d.m.Rows {
		return []Damage{broken(invariantKeys, "its key index does not have the keys of its records")}
	}
	return nil
}

// keyPage checks that a search finds each key of a page, and that no row before it has that key.
func (c *datasetCheck) keyPage(run, number int, page []byte, visit func(index.KeyHash, int)) []Damage {
	var last index.KeyHash
	var twins []int // rows with the hash last
	for row, hash := range index.KeysOf(page) {
		visit(hash, row)
		if hash != last || len(twins) == 0 {
			home, offset := c.d.keys[run].Home(hash)
			if found, _ := index.Probe(page[min(offset, len(page)):], hash); home != number || found != row {
				return []Damage{broken(invariantKeys, "a search would miss the key of row %d", row)}
			}
			var err error
			if last, twins = hash, twins[:0]; run > 0 {
				twins, err = c.d.candidates(twins, c.d.keys[:run], hash)
				c.damaged(err)
			}
		}
		if len(twins) > 0 {
			b := &c.batches[0]
			if c.d.ReadRows(b, append(slices.Clip(twins), row)) != nil {
				return []Damage{broken(invariantKeys, "its key index names a row that cannot be read, among %v and %d", twins, row)}
			}
			for i, twin := range twins {
				if b.Key(i) == b.Key(len(twins)) {
					return []Damage{broken(invariantKeys, "rows %d and %d both have the key %q", twin, row, b.Key(i))}
				}
			}
		}
		twins = append(twins, row)
	}
	return nil
}
