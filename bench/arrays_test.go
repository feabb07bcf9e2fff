package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec/intarray"
)

func TestArraysRealSizes(t *testing.T) {
	columns, err := arraysRealColumns()
	require.NoError(t, err)
	if len(columns) == 0 {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	floors := []int{
		32353, 3126, 159109, 186, 28468, 79478, 19033, 13592, 4589, 28251, 4109,
		33789, 12772, 56810, 25651, 21880, 147, 30034, 347, 25778, 272,
	}
	require.Len(t, columns, len(floors))
	var adult, adultFloor int
	for i, c := range columns {
		require.Equal(t, floors[i], arraysFloor(c.values), c.name)
		size := intarray.Encode(c.values).Size()
		require.LessOrEqual(t, size, floors[i]*105/100+128, c.name)
		if strings.HasSuffix(c.name, "rows") {
			require.LessOrEqual(t, 2*size, floors[i], c.name)
		}
		if strings.HasPrefix(c.name, "adult") {
			adult, adultFloor = adult+size, adultFloor+floors[i]
		}
	}
	require.LessOrEqual(t, adult*108, adultFloor*100)
}
