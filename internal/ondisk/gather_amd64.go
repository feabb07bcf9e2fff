//go:build !purego

package ondisk

import "golang.org/x/sys/cpu"

var vectorCopy = cpu.X86.HasAVX2 && cpu.X86.HasBMI2 && cpu.X86.HasSSE42 && cpu.X86.HasPCLMULQDQ

// wideCopy has the kernel copy and sum long records 64 bytes at a time.
var wideCopy = cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VPCLMULQDQ

func copyRecords(jobs []job, buf []byte, ends []end) int {
	if vectorCopy {
		return copyRecordsAVX2(jobs, buf, ends)
	}
	return copyRecordsPortable(jobs, buf, ends)
}

//go:noescape
func copyRecordsAVX2(jobs []job, buf []byte, ends []end) int

//go:noescape
func prefetchOffsets(pending []indirect)

//go:noescape
func prefetch(b []byte)

// sumRecord sums a record that was just copied from meta and data. A short one is read from
// those, since loads from the copy would wait for its stores.
func sumRecord(record, meta, data []byte) uint32 {
	if vectorCopy && len(record) < 512 {
		return sumParts(meta, data)
	}
	return sumRecordPortable(record)
}

func sumApart(meta, data []byte) uint32 {
	if vectorCopy && len(meta)+len(data) < 512 {
		return sumParts(meta, data)
	}
	return sumApartPortable(meta, data)
}

//go:noescape
func sumParts(meta, data []byte) uint32
