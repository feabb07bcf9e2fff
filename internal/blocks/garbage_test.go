package blocks

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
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

func putDistinct(t *testing.T, stage *Stage, random *rand.ChaCha8, size int) Ref {
	payload := make([]byte, size)
	_, _ = random.Read(payload[:16])
	return must(stage.PutPayload(ondisk.KindBlob, payload))(t)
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
			free := must(f.freePages())(t)
			require.Less(t, len(free), 2*int(freePageLimit()), "of 4,096 pages that were given up")
			require.NoError(t, f.CheckPages(time.Second))

			refs := commit(t, f, size, numbered("b", 6<<20/size)...)
			if runtime.GOOS != "windows" { // there an open file is as large as its mapping
				require.Equal(t, full, sizeOf(t, path))
			}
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
		put := func(size int) Ref { return putDistinct(t, stage, random, size) }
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

func TestScatteredRoomIsFreedOnlyForBlocksThatFit(t *testing.T) {
	set(t, &TransactionBytes, 256<<10)
	f, path := newWriter(t)
	f.db.NoSync = true
	var kept []string
	for i := range 128 { // a transaction each, since a transaction's blocks lie in any order
		kept = append(kept, fmt.Sprintf("k%07d", i))
		stage := f.Stage()
		for _, text := range []string{kept[i], fmt.Sprintf("d%07d", i)} {
			must(stage.PutPayload(ondisk.KindBlob, bytes.Repeat([]byte(text), 8<<10)))(t)
		}
		require.NoError(t, stage.Flush())
	}
	refs := commit(t, f, 64<<10, kept...)
	require.NoError(t, f.Close())
	f = open(t, path, Options{})
	add := func(size int, texts ...string) (grown int) {
		before := must(readMeta(f.file))(t).pages
		f.Pin(refs...)
		refs = commit(t, f, size, texts...)
		require.NoError(t, f.CheckPages(time.Second))
		require.Less(t, len(must(f.freePages())(t)), 3*int(freePageLimit()), "of 2,176 pages that were given up")
		return int(must(readMeta(f.file))(t).pages-before) * pageSize
	}

	for _, text := range numbered("l", 5) {
		require.Greater(t, add(1<<20, text), 1<<20)
	}
	require.Zero(t, add(64<<10, numbered("s", 50)...))

	before, stage := must(readMeta(f.file))(t).pages, f.Stage()
	defer stage.Release()
	for i, text := range numbered("m", 45) { // each transaction has one that is a little too long
		must(stage.PutPayload(ondisk.KindBlob, bytes.Repeat([]byte(text), []int{8 << 10, 8 << 10, 16<<10 - 512}[i%3])))(t)
	}
	require.NoError(t, stage.Flush())
	require.Less(t, int(must(readMeta(f.file))(t).pages-before), 15*32+10*17, "of 990 pages")
}

func TestRunsNeedOnlyTheSpareBlocksInThem(t *testing.T) {
	block := func(page, pages uint64) address {
		return address{ref: Ref{Size: uint32(pages*pageSize - blockOffset)}, page: page}
	}
	lone, first, second, long := block(10, 3), block(21, 2), block(23, 1), block(40, 9)
	var spare spareSet
	spare.add([]address{long, second, lone, first})
	free := []uint64{2, 3, 20, 30, 31, 32, 33}
	for _, c := range []struct {
		length, want, found uint64
		needed              []address
	}{
		{2, 1, 1, nil},
		{4, 2, 2, []address{first, second}},
		{4, 9, 4, []address{first, second, long}},
		{5, 9, 1, []address{long}},
		{10, 1, 0, nil},
	} {
		found, needed := spare.runs(free, c.length, c.want)
		require.Equal(t, c.found, found, c)
		require.ElementsMatch(t, c.needed, needed, c)
	}
}

func TestSmallBlocksDoNotCrowdALongOneOutOfItsRoom(t *testing.T) {
	set(t, &TransactionBytes, 32<<10)
	f, _ := newWriter(t)
	f.db.NoSync = true
	random := rand.NewChaCha8([32]byte{})
	var kept Refs
	var sizes []uint64
	for range 1500 {
		stage := f.Stage()
		for _, size := range []uint64{100, 100, 6000, 100, 100<<10 + random.Uint64()%(100<<10)} {
			if kept = append(kept, putDistinct(t, stage, random, int(size))); len(kept) > 100 {
				i := int(random.Uint64() % 100)
				kept = slices.Delete(kept, i, i+1)
			}
		}
		require.NoError(t, stage.Commit(must(stage.PutManifest(kept))(t)))
		stage.Release()
		sizes = append(sizes, must(readMeta(f.file))(t).pages)
	}
	require.Less(t, sizes[1499], sizes[299]*3/2)
}
