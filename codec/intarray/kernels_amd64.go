//go:build !purego

package intarray

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// These select the assembly kernels, whose contracts are those of their callers.
var (
	vectorized    = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT
	vectorized512 = vectorized && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2
)

// expansions stand in for the expanding load that AVX2 lacks. For each mask of eight lanes they give
// the number of a set lane among those, and -1 for the others.
//
//nolint:unused // the assembly reads it
var expansions = func() (table [256][8]int32) {
	for mask := range table {
		for i := range 8 {
			table[mask][i] = int32(bits.OnesCount(uint(mask)&(1<<i-1)) | (mask>>i&1 - 1))
		}
	}
	return table
}()

//go:noescape
func minMaxVector(found *[8]uint64, src unsafe.Pointer, bytes int, flip uint64, size int)

//go:noescape
func toOffsetsVector(dst, src unsafe.Pointer, n int, base uint32, size int)

//go:noescape
func fromOffsetsVector(dst, src unsafe.Pointer, n int, base uint64, size int)

//go:noescape
func addVector(dst, src unsafe.Pointer, n int, c uint32)

//go:noescape
func fillVector(dst unsafe.Pointer, n int, v uint32)

//go:noescape
func differencesVector(dst, src unsafe.Pointer, n int)

//go:noescape
func runningSumsVector(steps unsafe.Pointer, n int, sum uint32) (total uint32)

//go:noescape
func markOutsideVector(marks, src unsafe.Pointer, n int, from, span uint32) (count int)

//go:noescape
func markOutsideWideVector(marks, src unsafe.Pointer, n int, from, span uint64) (count int)

//go:noescape
func segmentWidthsVector(widths, src unsafe.Pointer, n int)

//go:noescape
func fillRunsVector(dst unsafe.Pointer, limit, at int, values, ends unsafe.Pointer, n int) (runs, end int)

//go:noescape
func spreadVector(dst unsafe.Pointer, n int, bitmap, values unsafe.Pointer, common uint32) (used int)

//go:noescape
func unpackPatchedVector(dst unsafe.Pointer, n int, src unsafe.Pointer, bit, width int, base, escape uint32, highs unsafe.Pointer) (used int)

//go:noescape
func shiftAndAddVector(values unsafe.Pointer, n int, shift, c uint32)

//go:noescape
func toCodesVector(offsets unsafe.Pointer, n int, fill, escape, mask uint32)

//go:noescape
func accumulateVector(cells unsafe.Pointer, mask int, bins unsafe.Pointer, size int, rows, targets, weights unsafe.Pointer, n int)

//go:noescape
func accumulatePackedVector(cells, packed unsafe.Pointer, width int, targets, weights unsafe.Pointer, n int)

//go:noescape
func prefetch(a, b, c uintptr)

//go:noescape
func prefetchDense(direct unsafe.Pointer, limit int, rows unsafe.Pointer, n int)

//go:noescape
func unpack512(dst unsafe.Pointer, n int, src unsafe.Pointer, bit, width int, base uint32)

//go:noescape
func packBytes512(dst, src unsafe.Pointer, n, width int)

//go:noescape
func runningSums512(steps unsafe.Pointer, n int, sum uint32) (total uint32)

//go:noescape
func markOutside512(marks, src unsafe.Pointer, n int, from, span uint32) (count int)

//go:noescape
func findOnes512(dst unsafe.Pointer, n int, bitmap unsafe.Pointer, bit int)

//go:noescape
func keepMarked512(dst, src, marks unsafe.Pointer, n int) (kept int)

//go:noescape
func spread512(dst unsafe.Pointer, n int, bitmap, values unsafe.Pointer, common uint32) (used int)

//go:noescape
func unpackPatched512(dst unsafe.Pointer, n int, src unsafe.Pointer, bit, width int, base, escape uint32, highs unsafe.Pointer) (used int)

//go:noescape
func sumFields512(src unsafe.Pointer, bit, n, width int, limit uint64) (sum uint64, reaching int)
