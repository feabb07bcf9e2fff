//go:build !amd64 || purego

package ondisk

import "unsafe"

func copyRecords(jobs []job, buf []byte, ends []end) int {
	for _, j := range jobs {
		touch(j.src)
	}
	return copyRecordsPortable(jobs, buf, ends)
}

// prefetchOffsets has nothing to do: the loads in Locate are independent and overlap.
func prefetchOffsets([]indirect) {}

func prefetch([]byte) {}

// touch starts a cache miss that nothing waits for.
//
//go:noinline
func touch(p unsafe.Pointer) byte { return *(*byte)(p) }

func sumRecord(record, _, _ []byte) uint32 { return sumRecordPortable(record) }

func sumApart(meta, data []byte) uint32 { return sumApartPortable(meta, data) }
