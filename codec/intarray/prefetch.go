package intarray

// Prefetch has the processor start loading rows of a [Dense] array, so that work done before the
// [Gather] that reads them hides the wait. It is a hint, and ignores any other row.
func Prefetch(a Array, rows []int) {
	p := a.get()
	if len(p.data) <= cachedBytes {
		return
	}
	for _, row := range rows {
		if uint(row) < uint(p.n) {
			if d := &p.direct[row>>blockShift]; d.types != 0 {
				at := uintptr(d.packed) + uintptr(row)%blockRows*uintptr(d.width)>>3
				prefetch(at, at, at)
			}
		}
	}
}
