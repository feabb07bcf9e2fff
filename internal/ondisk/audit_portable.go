//go:build !amd64 || purego

package ondisk

func sumRecords(records []byte, sizes, sums []uint32) { sumRecordsPortable(records, sizes, sums) }
