package codec

// Unchecked returns what the record at a place in [0, r.Len()) says of itself, without checking
// it: the checksum that Builder.Append gave, and its meta bytes, or nil if they cannot be there.
func (r *Records) Unchecked(place int) (sum uint32, meta []byte) {
	block := r.Block()
	start := firstRecord + place*int(r.layout.Stride)
	if r.layout.Stride == 0 {
		start = int(le.Uint32(block[int(r.limit)+slack+4*place:]))
	}
	if start+recordHeader > int(r.limit) {
		return 0, nil
	}
	record := block[start:r.limit]
	if end := recordHeader + int(le.Uint16(record[4:])); end <= len(record) {
		meta = record[recordHeader:end]
	}
	return le.Uint32(record) ^ placeMask(r.layout.Salt, place), meta
}
