package replica_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/replica"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// twoFiles reads a manifest from whichever file has it, as a transfer does.
type twoFiles [2]*blocks.File

func (f twoFiles) Manifest(ref blocks.Ref, body any) error {
	if f[0].Has(ref) {
		return f[0].Manifest(ref, body)
	}
	return f[1].Manifest(ref, body)
}

func TestAStoreKnowsItsAncestorsAfterAnyNumberOfOpens(t *testing.T) {
	usual := state.MaxLineage
	state.MaxLineage = 4
	t.Cleanup(func() { state.MaxLineage = usual })
	st := NewStore(t)
	CheckpointWith(t, st, 1, "first")
	copyPath := filepath.Join(t.TempDir(), "copy.db")
	require.NoError(t, st.Backup(t.Context(), copyPath, nil))
	for step := 2; step < 20; step++ {
		st = Reopen(t, st)
		CheckpointWith(t, st, step, fmt.Sprint(step))
	}
	require.LessOrEqual(t, len(state.KeeperOf(st).Saved.Lineage), state.MaxLineage)

	old := OpenStore(t, copyPath, nil)
	side := func(s *Store) replica.Side {
		return replica.Side{ManifestReader: twoFiles{state.KeeperOf(st).File, state.KeeperOf(old).File}, Root: state.KeeperOf(s).File.Root()}
	}
	require.Equal(t, state.KeeperOf(st).File.Root(), Must(replica.PlanPush(side(st), side(old), false, false))(t).Root)
	require.Equal(t, state.KeeperOf(st).File.Root(), Must(replica.PlanPull(side(old), side(st), replica.Selection{}, false))(t).Root)

	CheckpointWith(t, old, 2, "other")
	_, err := replica.PlanPush(side(st), side(old), false, false)
	require.ErrorContains(t, err, "both changed")
}
