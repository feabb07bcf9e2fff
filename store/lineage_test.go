package store

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/store/internal/replica"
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
	st := newStore(t)
	checkpointWith(t, st, 1, "first")
	copyPath := filepath.Join(t.TempDir(), "copy.db")
	require.NoError(t, st.Backup(t.Context(), copyPath, nil))
	for step := 2; step < 20; step++ {
		st = reopen(t, st)
		checkpointWith(t, st, step, fmt.Sprint(step))
	}
	require.LessOrEqual(t, len(st.keeper.Saved.Lineage), state.MaxLineage)

	old := openStore(t, copyPath, nil)
	side := func(s *Store) replica.State {
		return replica.State{ManifestReader: twoFiles{st.file, old.file}, Root: s.file.Root()}
	}
	require.Equal(t, st.file.Root(), must(planPush(side(st), side(old), false, false))(t).Root)
	require.Equal(t, st.file.Root(), must(planPull(side(old), side(st), replica.Selection{}, false))(t).Root)

	checkpointWith(t, old, 2, "other")
	_, err := planPush(side(st), side(old), false, false)
	require.ErrorContains(t, err, "both changed")
}
