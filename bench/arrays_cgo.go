package main

/*
#cgo CFLAGS: -O3
#include <stdint.h>

static void arrays_sumup(int32_t *restrict counts, double *restrict sums, const uint8_t *restrict bins,
		const int32_t *restrict rows, const double *restrict targets, int64_t n) {
	if (rows) {
		for (int64_t i = 0; i < n; i++) {
			uint8_t bin = bins[rows[i]];
			sums[bin] += targets[i];
			counts[bin]++;
		}
		return;
	}
	for (int64_t i = 0; i < n; i++) {
		uint8_t bin = bins[i];
		sums[bin] += targets[i];
		counts[bin]++;
	}
}
*/
import "C"

import "unsafe"

func init() {
	arraysLoop = func(counts []int32, sums []float64, bins []uint8, rows []int32, targets []float64) {
		C.arrays_sumup((*C.int32_t)(&counts[0]), (*C.double)(&sums[0]), (*C.uint8_t)(&bins[0]),
			(*C.int32_t)(unsafe.SliceData(rows)), (*C.double)(&targets[0]), C.int64_t(len(targets)))
	}
}
