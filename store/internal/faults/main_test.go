package faults

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
)

var (
	full = flag.Bool("full", false, "make the long runs")
	seed = flag.Uint64("seed", 1, "of the scripts and the faults")
)

func TestMain(m *testing.M) {
	blocks.TransactionBytes = 32 << 10 // so that small stores are written in many transactions
	if job := os.Getenv(victimVariable); job != "" {
		victim(job)
	}
	if path := os.Getenv(spillerVariable); path != "" {
		spiller(path)
	}
	os.Exit(m.Run())
}

func runs(short, long int) int {
	if *full {
		return long
	}
	return short
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// A tally counts outcomes, for the log.
type tally map[string]int

func (c tally) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, c[name]))
	}
	return strings.Join(parts, ", ")
}

// emptied returns dir with nothing in it.
func emptied(t *testing.T, dir string) string {
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.Mkdir(dir, 0o700))
	return dir
}
