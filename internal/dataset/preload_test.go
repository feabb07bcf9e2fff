package dataset_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

func TestWindowPreloadsOnlyItselfAndTheNext(t *testing.T) {
	st := NewStore(t)
	w := Must(st.CreateDataset("d", &DatasetOptions{ChunkSize: 1 << 20}))(t)
	for row := range 8 * 16 {
		require.NoError(t, w.Append(Sequence{Data: slices.Repeat([]byte{byte(row)}, 64<<10)}))
	}
	require.NoError(t, w.Commit())
	ds := Must(st.Dataset("d"))(t)
	defer func() { *dataset.FitsMemory = blocks.FitsMemory }()
	for memory, readsAhead := range map[int]bool{3 << 20: true, 2 << 20: false} {
		*dataset.FitsMemory = func(size int) bool { return size <= memory }
		stream, p := Must(sampler.New(sampler.Spec{Order: sampler.Window{Chunks: 1}, Batch: 1}, ds))(t), dataset.NewPreloader(t.Context(), ds)
		stream.Next(new(sampler.Draw), sampler.Position{}, sampler.Shard{})
		stream.ReadAhead(&p.Ahead)
		require.NoError(t, p.Advance())
		p.Wait()
		require.Len(t, p.Ahead.Now, 1)
		require.Len(t, p.Ahead.Soon, 1)
		runs, started := p.NextLoad()
		require.Equal(t, []blocks.Refs{ds.BlocksOf(p.Ahead.Soon[0])}, runs)
		require.Equal(t, readsAhead, started)
	}
}
