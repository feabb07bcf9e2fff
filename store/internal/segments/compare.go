package segments

import "iter"

// Unshared yields, in order, the slots filled in both sets whose record is not the very same stored
// one: only those can differ. Both sets must be as Load returned them, and stay so meanwhile.
func Unshared(a, b *Set) iter.Seq[int] {
	type blockPlace struct {
		hash  [16]byte
		place int
	}
	placer := func(s *Set) func(slot int) blockPlace {
		hashes := make([][16]byte, len(s.views))
		for _, g := range s.sealed {
			hashes[g.handle] = g.recordsRef.Hash
		}
		return func(slot int) blockPlace { return blockPlace{hashes[s.table[slot].handle()], s.table[slot].place()} }
	}
	return func(yield func(int) bool) {
		inA, inB := placer(a), placer(b)
		for slot := range min(len(a.table), len(b.table)) {
			if inA(slot) != inB(slot) && !yield(slot) {
				return
			}
		}
	}
}
