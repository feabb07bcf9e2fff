package segments

import (
	"iter"

	"github.com/samplestore/samplestore/internal/blocks"
)

// Unshared yields, in order, the slots filled in both sets whose record is not the very same stored
// one: only those can differ. Both sets must be as Load returned them, and stay so meanwhile.
func Unshared(a, b *Set) iter.Seq[int] {
	return func(yield func(int) bool) {
		handles := map[blocks.Ref]int{}
		for _, g := range b.sealed {
			handles[g.Records] = g.handle
		}
		inB := make([]int, len(a.views)) // by a's handle
		for _, g := range a.sealed {
			inB[g.handle] = handles[g.Records]
		}
		for slot, at := range a.table[:min(len(a.table), len(b.table))] {
			if locate(inB[at.handle()], at.place()) != b.table[slot] && !yield(slot) {
				return
			}
		}
	}
}
