package main

import (
	"bytes"
	"flag"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/examples/internal/killtest"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

func TestMain(m *testing.M) { killtest.Main(m, main) }

// finished returns the solver that a run left in a folder.
func finished(t *testing.T, dir string) *solver {
	t.Helper()
	storetest.VerifyAtEnd(t, filepath.Join(dir, *storePath))
	st, err := store.Open(filepath.Join(dir, *storePath), &store.Options{ReadOnly: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	var s solver
	_, err = s.resume(st)
	require.NoError(t, err)
	return &s
}

func setFlag(t *testing.T, name, value string) {
	t.Helper()
	require.NoError(t, flag.Set(name, value))
	t.Cleanup(func() { require.NoError(t, flag.Set(name, flag.Lookup(name).DefValue)) })
}

func TestKillsChangeNothing(t *testing.T) {
	setFlag(t, "capacity", "400")
	calm, killed := killtest.Twice(t, "-capacity=400", "-iterations=24", "-hands=120", "-batches=1")
	require.Equal(t, calm.LastLine(), killed.LastLine())

	want, got := finished(t, calm.Dir), finished(t, killed.Dir)
	require.True(t, bytes.Equal(want.weights(), got.weights()), "the networks differ")
	for i := range want.memories {
		require.Greater(t, want.memories[i].Seen(), 5*want.memories[i].Len(), "the reservoir must have had to choose")
		var wantStream, gotStream bytes.Buffer
		require.NoError(t, want.memories[i].Export(&wantStream))
		require.NoError(t, got.memories[i].Export(&gotStream))
		require.True(t, bytes.Equal(wantStream.Bytes(), gotStream.Bytes()), "reservoir %d differs", i)
	}
}

func TestApproachesTheEquilibrium(t *testing.T) {
	t.Chdir(t.TempDir())
	setFlag(t, "iterations", "20")
	setFlag(t, "hands", "300")
	setFlag(t, "batches", "10")
	require.NoError(t, run())
	result := finished(t, ".").networks[average].strategy()
	assert.InDelta(t, -1.0/18, result.value(0), 0.015)
	assert.Less(t, result.exploitability(), 0.07, "random play has 0.46")
}

func TestKnownStrategies(t *testing.T) {
	betting := func(bets map[string]float64, otherwise float64) strategy {
		s := strategy{}
		for player := range 2 {
			for view := range views(player) {
				bet, ok := bets[view]
				if !ok {
					bet = otherwise
				}
				s[view] = [2]float64{1 - bet, bet}
			}
		}
		return s
	}
	// The equilibrium in which the first player never opens with a bet.
	equilibrium := betting(map[string]float64{"Qpb": 1.0 / 3, "Kpb": 1, "Jp": 1.0 / 3, "Qb": 1.0 / 3, "Kp": 1, "Kb": 1}, 0)
	assert.InDelta(t, -1.0/18, equilibrium.value(0), 1e-12)
	assert.InDelta(t, 0, equilibrium.exploitability(), 1e-12)
	assert.InDelta(t, 11.0/24, betting(nil, 0.5).exploitability(), 1e-12)
}
