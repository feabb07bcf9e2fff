package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHistogramOverSeveralPages(t *testing.T) {
	const times = 20_000
	db := storePath(t)
	for name, text := range map[string]string{"targets": "1 -2 4 8\n", "weights": "1 2 3 4\n", "small": "7 3 7 7\n", "negative": "7 -3 7 7\n"} {
		call{stdin: strings.Repeat(text, times)}.ok(t, "array", "import", db, name, "-")
	}
	for name, low := range map[string]int{"small": 3, "negative": -3} {
		require.Equal(t, []map[string]int{
			{"value": low, "count": times, "target": -2 * times, "weight": 2 * times},
			{"value": 7, "count": 3 * times, "target": 13 * times, "weight": 8 * times},
		}, jsonLines[map[string]int](t, "array", "hist", db, name, "--target", "targets", "--weight", "weights"))
	}
}
