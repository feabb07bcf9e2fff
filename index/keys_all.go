package index

import "iter"

// KeysOf yields the row and hash of each key in a checked page.
func KeysOf(page []byte) iter.Seq2[int, KeyHash] {
	return func(yield func(int, KeyHash) bool) {
		for ; len(page) >= keySlotSize; page = page[keySlotSize:] {
			if s := parseKeySlot(page); s.Row() >= 0 && !yield(s.Row(), s.Hash()) {
				return
			}
		}
	}
}
