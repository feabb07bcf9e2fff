//go:build !purego

package ondisk

// shortRecord is the mean size under which a call for each record costs more than it gains.
const shortRecord = 512

func sumRecords(records []byte, sizes, sums []uint32) {
	if vectorCopy && len(records) < shortRecord*len(sizes) {
		sumShortRecords(records, sizes, sums)
	} else {
		sumRecordsPortable(records, sizes, sums)
	}
}

//go:noescape
func sumShortRecords(records []byte, sizes, sums []uint32)
