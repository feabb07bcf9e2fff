package blocks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/ondisk"
)

func numbered(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf("%s%07d", prefix, i))
	}
	return texts
}

func TestAClosedFileHasNoRoomToGrow(t *testing.T) {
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
			require.Equal(t, full, int(must(readMeta(f.file))(t).pages)*pageSize)
			require.NoError(t, f.CheckPages(time.Second))
			for _, ref := range refs {
				require.NoError(t, f.Check(ref))
			}
		})
	}
}

func TestLastingSmallBlocksLeaveRoomForLargeOnes(t *testing.T) {
	set(t, &TransactionBytes, 256<<10)
	const rounds, largeKept, largeSize = 400, 32, 128 << 10
	f, path := newWriter(t)
	f.db.NoSync = true
	random := rand.NewChaCha8([32]byte{})
	var small, large Refs
	for range rounds {
		stage := f.Stage()
		put := func(size int) Ref {
			payload := make([]byte, size)
			_, _ = random.Read(payload[:16])
			return must(stage.PutPayload(ondisk.KindBlob, payload))(t)
		}
		small = append(small, put(100), put(100), put(100))
		for range random.Uint64() % (largeKept / 2) {
			if large = append(large, put(largeSize)); len(large) > largeKept {
				i := int(random.Uint64() % largeKept)
				large = slices.Delete(large, i, i+1)
			}
		}
		require.NoError(t, stage.Commit(must(stage.PutManifest(slices.Concat(small, large)))(t)))
		stage.Release()
	}
	require.NoError(t, f.Close())
	require.Less(t, float64(sizeOf(t, path))/float64(len(small)*pageSize+largeKept*largeSize), 1.5)
}
