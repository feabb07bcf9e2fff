package blocks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheTestedBoltIsTheOneInGoSum(t *testing.T) {
	sums := string(must(os.ReadFile(filepath.Join("..", "..", "go.sum")))(t))
	require.Contains(t, sums, boltModule+" "+testedVersion+" "+testedSum, "run the long fault tests, and then name the new one")
}

func TestTheLayoutCheckPassesAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, tryLayout(must(os.CreateTemp(dir, ""))(t)))

	t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
	layoutChecked.Store(false)
	require.NoError(t, checkLayout(dir))
	require.Empty(t, must(os.ReadDir(dir))(t))
}

func TestTheLayoutCheckSeesABlockThatIsNotWhereItWasPut(t *testing.T) {
	f, path := newWriter(t)
	ref := commit(t, f, 100, "text")[0]
	require.NoError(t, f.checkAddresses())
	f.table[ref].page++
	require.ErrorContains(t, f.checkAddresses(), "has moved")
	f.table[ref].page--
	flip(t, path, offsetOf(f, ref)-idSize)
	require.ErrorContains(t, f.checkAddresses(), "bad header")
}
