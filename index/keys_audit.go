package index

import "math/bits"

// KeyTerm is a key's part in a sum that does not depend on order. If some records and
// an index give the same sum, they have the same keys in the same rows, and no lookup was needed.
func KeyTerm(h KeyHash, row int) uint64 {
	high, low := bits.Mul64(uint64(h)|1, uint64(row+1)*0x9e3779b97f4a7c15)
	return high ^ low
}

// A PageAudit is what one page of a run holds.
type PageAudit struct {
	Keys      int
	Sum       uint64 // of KeyTerm
	Misplaced bool   // Probe would not find every key
	Twins     bool   // two rows have one hash
}

// Audit reads a page of the run. Gaps come at random, so it does not branch on them.
func (r KeyRun) Audit(number int, page []byte) (a PageAudit) {
	var last KeyHash
	var faults, twins uint64
	reach := 0 // the offset that follows the last gap
	for at := 0; at+keySlotSize <= len(page); at += keySlotSize {
		s := parseKeySlot(page[at : at+keySlotSize])
		h, row := s.Hash(), s.Row()
		homePage, home := r.Home(h)
		gap := row >> 63 // all ones or none
		faults |= (uint64(homePage^number) | uint64((home-reach)|(at-home))>>63 | bit(h < last)) &^ uint64(gap)
		faults |= uint64(h) & uint64(gap)
		twins |= bit(h == last) &^ uint64(gap)
		a.Keys, a.Sum = a.Keys+1+gap, a.Sum+KeyTerm(h, row) // a gap's term is 0
		last, reach = max(last, h), max(reach, (at+keySlotSize)&gap)
	}
	a.Misplaced, a.Twins = faults != 0, twins != 0
	return a
}

func bit(b bool) (one uint64) {
	if b {
		one = 1
	}
	return one
}
