package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/store"
)

const (
	spillerVariable = "SAMPLESTORE_SPILLER"
	// A step adds 25 MiB, which is more than a reservoir keeps in memory before it writes in the background.
	spillAdds, spillCapacity = 400, 300
)

func spillSample(n int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(n)), 8<<10)
}

func openSpilled(path string) (*store.Store, *store.Reservoir[[]byte], error) {
	st, err := store.Open(path, &store.Options{Keep: 1})
	if err == nil {
		_, err = st.Resume()
	}
	if err != nil {
		return nil, nil, err
	}
	replay, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: spillCapacity, Policy: store.Newest})
	return st, replay, err
}

// spiller resumes a run, and writes a byte before its first step and after each. It never ends by itself.
func spiller(path string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		panic("the test has ended")
	}()
	st, replay, err := openSpilled(path)
	for err == nil {
		fmt.Print(".")
		for i := 0; i < spillAdds && err == nil; i++ {
			err = replay.Add(spillSample(replay.Seen()))
		}
		if err == nil {
			_, err = st.Checkpoint(store.CheckpointOptions{Step: replay.Seen() / spillAdds})
		}
	}
	panic(err)
}

// TestKillWhileSpilling kills one run again and again.
func TestKillWhileSpilling(t *testing.T) {
	r, path := rand.New(rand.NewPCG(*seed, 3)), filepath.Join(t.TempDir(), "run.db")
	start := time.Now()
	step := kill(t, spillerVariable+"="+path, 1, 0)
	stepTime, outcomes := time.Since(start), tally{}
	for run := range 1 + runs(2, 100) {
		if run > 0 {
			step += kill(t, spillerVariable+"="+path, 0, time.Duration(r.Int64N(int64(stepTime))))
		}
		if hasGarbage(t, path) {
			outcomes["left blocks that nothing reaches"]++
		}
		st, replay, err := openSpilled(path)
		require.NoError(t, err)
		require.Contains(t, []int{step * spillAdds, (step + 1) * spillAdds}, replay.Seen())
		step = replay.Seen() / spillAdds
		require.Equal(t, spillCapacity, replay.Len())
		for n := replay.Seen() - spillCapacity; n < replay.Seen(); n++ {
			require.True(t, bytes.Equal(spillSample(n), must(replay.At(n%spillCapacity))(t)), "sample %d", n)
		}
		require.NoError(t, st.Close())
		require.False(t, hasGarbage(t, path), "staged blocks must be deleted")
	}
	t.Logf("%d steps; kills that %v", step, outcomes)
}

// hasGarbage verifies a store, and reports whether it has blocks that its root does not reach.
func hasGarbage(t *testing.T, path string) bool {
	report := must(store.Verify(t.Context(), path, nil))(t)
	remains := must(blocks.Scavenge(t.Context(), path, 0))(t)
	require.NoError(t, remains.Close())
	return len(remains.Blocks) != report.Blocks
}
