package blocks

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func numbered(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf("%s%07d", prefix, i))
	}
	return texts
}

func TestAClosedFileHasNoRoomToGrow(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it shrinks no mapped file")
	}
	f, path := newWriter(t)
	commit(t, f, 64<<10, numbered("a", 16)...)
	used := int(must(readMeta(f.file))(t).pages) * pageSize
	require.Greater(t, sizeOf(t, path), used)
	require.NoError(t, f.Close())
	require.Equal(t, used, sizeOf(t, path))
}

func TestFreedRoomStaysOffTheFreeListAndIsUsedAgain(t *testing.T) {
	set(t, &TransactionBytes, 256<<10)
	for name, size := range map[string]int{"equal blocks": 64 << 10, "small": 4 << 10, "larger than a transaction": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			f, path := newWriter(t)
			commit(t, f, 64<<10, numbered("a", 256)...)
			commit(t, f, 8, "removed")
			require.NoError(t, f.Close())
			full := sizeOf(t, path)

			f = open(t, path, Options{})
			free := must(newWalker(f.file, must(readMeta(f.file))(t)).freePages())(t)
			require.Less(t, len(free), 2*int(freePageLimit()), "of 4,096 pages that were given up")
			require.NoError(t, f.CheckPages(time.Second))

			refs := commit(t, f, size, numbered("b", 6<<20/size)...)
			require.Equal(t, full, sizeOf(t, path))
			require.NoError(t, f.CheckPages(time.Second))
			for _, ref := range refs {
				require.NoError(t, f.Check(ref))
			}
		})
	}
}
