package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/examples/internal/killtest"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

func TestMain(m *testing.M) { killtest.Main(m, main) }

func TestKilledOnTheSample(t *testing.T) {
	assert.Greater(t, accuracyDespiteKills(t, "-every=3"), 60.0) // chance is 17
}

func TestKilledOnCLINC(t *testing.T) {
	data := os.Getenv("SAMPLESTORE_DATA")
	if data == "" {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	file, err := filepath.Abs(filepath.Join(data, "jsonl", "clinc_imbalanced_train.jsonl"))
	require.NoError(t, err)
	assert.Greater(t, accuracyDespiteKills(t, "-epochs=1", "-every=16", file), 75.0) // chance is 0.7
}

// accuracyDespiteKills requires that kills change no bit of the final weights.
func accuracyDespiteKills(t *testing.T, args ...string) (percent float64) {
	t.Helper()
	calm, killed := killtest.Twice(t, append([]string{"-store=run.db"}, args...)...)
	require.Equal(t, calm.LastLine(), killed.LastLine())
	require.True(t, savedWeights(t, calm.Dir) == savedWeights(t, killed.Dir), "the saved weights differ")
	t.Log(calm.LastLine())
	_, err := fmt.Sscanf(calm.LastLine(), "held-out accuracy %f", &percent)
	require.NoError(t, err)
	return percent
}

func savedWeights(t *testing.T, dir string) string {
	t.Helper()
	storetest.VerifyAtEnd(t, filepath.Join(dir, "run.db"))
	st, err := store.Open(filepath.Join(dir, "run.db"), &store.Options{ReadOnly: true})
	require.NoError(t, err)
	defer st.Close()
	cp, err := st.Resume()
	require.NoError(t, err)
	blob, err := cp.Blob("weights")
	require.NoError(t, err)
	weights, err := io.ReadAll(blob)
	require.NoError(t, err)
	return string(weights)
}

func TestAnEditedFileIsNotTakenForTheOld(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("mine.csv", []byte("text,label\nyes please,yes\nno thanks,no\n"), 0o644))
	require.NoError(t, run(t.Context(), "mine.csv"))
	require.NoError(t, os.WriteFile("mine.csv", []byte("text,label\nyes please,yes\nnot today,no\n"), 0o644))
	require.ErrorContains(t, run(t.Context(), "mine.csv"), "mine.db was started on other data")
}
