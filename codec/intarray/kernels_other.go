//go:build !amd64 || purego

package intarray

import "unsafe"

// Here kernels.go runs its portable loops. The functions below only let it compile.
const vectorized, vectorized512 = false, false

func minMaxVector(_ *[8]uint64, _ unsafe.Pointer, _ int, _ uint64, _ int)              {}
func toOffsetsVector(_, _ unsafe.Pointer, _ int, _ uint32, _ int)                      {}
func fromOffsetsVector(_, _ unsafe.Pointer, _ int, _ uint64, _ int)                    {}
func addVector(_, _ unsafe.Pointer, _ int, _ uint32)                                   {}
func fillVector(_ unsafe.Pointer, _ int, _ uint32)                                     {}
func differencesVector(_, _ unsafe.Pointer, _ int)                                     {}
func runningSumsVector(_ unsafe.Pointer, _ int, _ uint32) (_ uint32)                   { return 0 }
func markOutsideVector(_, _ unsafe.Pointer, _ int, _, _ uint32) (_ int)                { return 0 }
func segmentWidthsVector(_, _ unsafe.Pointer, _ int)                                   {}
func fillRunsVector(_ unsafe.Pointer, _, _ int, _, _ unsafe.Pointer, _ int) (_, _ int) { return 0, 0 }
func accumulateVector(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int, _, _, _ unsafe.Pointer, _ int) {
}
func prefetch(_, _, _ uintptr)                                                {}
func unpack512(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _, _ int, _ uint32) {}
func packBytes512(_, _ unsafe.Pointer, _, _ int)                              {}
func runningSums512(_ unsafe.Pointer, _ int, _ uint32) (_ uint32)             { return 0 }
func markOutside512(_, _ unsafe.Pointer, _ int, _, _ uint32) (_ int)          { return 0 }
func findOnes512(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int)            {}
func keepMarked512(_, _, _ unsafe.Pointer, _ int) (_ int)                     { return 0 }
func prefetchDense(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int)          {}
func toCodesVector(_ unsafe.Pointer, _ int, _, _, _ uint32)                   {}
func spreadVector(_ unsafe.Pointer, _ int, _, _ unsafe.Pointer, _ uint32) int { return 0 }
func spread512(_ unsafe.Pointer, _ int, _, _ unsafe.Pointer, _ uint32) int    { return 0 }
func unpackPatchedVector(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _, _ int, _, _ uint32, _ unsafe.Pointer) int {
	return 0
}
func unpackPatched512(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _, _ int, _, _ uint32, _ unsafe.Pointer) int {
	return 0
}
func sumFields512(_ unsafe.Pointer, _, _, _ int, _ uint64) (uint64, int)            { return 0, 0 }
func shiftAndAddVector(_ unsafe.Pointer, _ int, _, _ uint32)                        {}
func accumulatePackedVector(_, _ unsafe.Pointer, _ int, _, _ unsafe.Pointer, _ int) {}
func markOutsideWideVector(_, _ unsafe.Pointer, _ int, _, _ uint64) int             { return 0 }
