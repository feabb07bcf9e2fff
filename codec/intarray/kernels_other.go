//go:build !amd64 || purego

package intarray

import "unsafe"

// Here kernels.go runs its portable loops. The functions below only let it compile.
const vectorized = false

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
func addBucketsVector(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _, _ int, _ uint64) (_ int) {
	return 0
}
func accumulateVector(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int) {}
func accumulateWeightedVector(_ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int, _ unsafe.Pointer, _ int, _ unsafe.Pointer) {
}
