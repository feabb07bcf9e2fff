package ondisk

// An Unchecked is one record where it lies. For a single record this is faster than a Gather.
type Unchecked struct {
	Bytes []byte
	mask  uint32
}

// Record finds the record at a place in [0, r.Len()), and starts it on its way from memory.
// It reports false if the block's offsets are damaged.
func (r *Records) Record(place int) (Unchecked, bool) {
	block := r.Block()
	start := firstRecord + place*int(r.layout.Stride)
	end := start + int(r.layout.Stride)
	if r.layout.Stride == 0 {
		// A guess at the place saves little but the walk of the page table, which costs as much as the miss.
		prefetch(block[place*int(r.limit)/r.Len():][:1])
		pair := le.Uint64(block[int(r.limit)+slack+4*place:])
		start, end = int(uint32(pair)), int(pair>>32)
	}
	if start < firstRecord || end > int(r.limit) || end-start < recordHeader {
		return Unchecked{}, false
	}
	const mostPrefetched = 4<<10 + 128
	prefetch(block[start:min(end, start+mostPrefetched)])
	return Unchecked{block[start:end], placeMask(r.layout.Salt, place)}, true
}

// Parts returns the record's meta bytes and data, which mean nothing until Matches has passed them.
func (u Unchecked) Parts() (meta, data []byte) {
	body := u.Bytes[recordHeader:]
	size := min(int(le.Uint16(u.Bytes[4:])), len(body))
	return body[:size], body[size:]
}

// Matches reports whether these are the record's parts as they were written. Call it after
// the last look at the mapped bytes, which a writer may be replacing under a reader that has no lock.
func (u Unchecked) Matches(meta, data []byte) bool {
	return int(le.Uint16(u.Bytes[4:])) == len(meta) && sumApart(meta, data)^u.mask == le.Uint32(u.Bytes)
}
