package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdult(t *testing.T) {
	dir := os.Getenv("SAMPLESTORE_DATA")
	if dir == "" {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	accuracy, err := run(io.Discard, filepath.Join(dir, "csv", "adult.csv"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, accuracy, 0.85)
}

// A model that learns the rule cannot also be right on held-out rows whose labels are flipped.
func TestHeldOutLabelsAreNotLearned(t *testing.T) {
	for flipped, want := range map[bool]float64{false: 1, true: 0} {
		text := []byte("size,colour,label\n")
		for row := 1; row <= 700; row++ {
			size, colour := row%7, []string{"red", "blue", "?"}[row%3]
			label := (size > 2 && colour != "blue") != (flipped && row%holdOutEvery == 0)
			text = fmt.Appendf(text, "%d, %s, %t\n", size, colour, label)
		}
		path := filepath.Join(t.TempDir(), "table.csv")
		require.NoError(t, os.WriteFile(path, text, 0o600))
		accuracy, err := run(io.Discard, path)
		require.NoError(t, err)
		require.Equal(t, want, accuracy)
	}
}
