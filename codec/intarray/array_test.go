package intarray

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRoundTrip(t *testing.T) {
	for _, want := range [][]int64{nil, {7, 7}, {1, 5, 900}, {math.MinInt64, math.MaxInt64, -1}, {3, math.MaxInt64, 1}} {
		a, err := Parse(Encode(want).Bytes())
		require.NoError(t, err)
		got, err := Decode[int64](nil, a)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}
