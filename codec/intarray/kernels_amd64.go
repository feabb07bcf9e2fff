//go:build !purego

package intarray

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// vectorized selects the assembly kernels. Their contracts are those of their callers in kernels.go.
var vectorized = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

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
func segmentWidthsVector(widths, src unsafe.Pointer, n int)

//go:noescape
func fillRunsVector(dst unsafe.Pointer, limit, at int, values, ends unsafe.Pointer, n int) (runs, end int)

//go:noescape
func addBucketsVector(dst unsafe.Pointer, n int, bitmap unsafe.Pointer, j, bit int, lowWidth uint64) (after int)

//go:noescape
func accumulateVector(cells unsafe.Pointer, mask int, bins unsafe.Pointer, size int, targets unsafe.Pointer, n int)

//go:noescape
func accumulateWeightedVector(cells unsafe.Pointer, mask int, bins unsafe.Pointer, size int, targets unsafe.Pointer, n int, weights unsafe.Pointer)
