package reservoir_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// heldSamples returns the samples of "r" in each checkpoint, and last in the run state.
func heldSamples(t *testing.T, st *Store) (versions [][]string) {
	var handles []*Reservoir[[]byte]
	for _, cp := range st.Checkpoints() {
		handles = append(handles, Must(OpenReservoirAt(cp, "r", codec.Bytes{}))(t))
	}
	for _, r := range append(handles, Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{}))(t)) {
		samples := []string{}
		for sample, err := range r.All() {
			require.NoError(t, err)
			samples = append(samples, string(sample))
		}
		versions = append(versions, samples)
	}
	return versions
}

func TestCopiesHaveJustTheSamplesThatAreHeld(t *testing.T) {
	inFile := func(path string) []string {
		found := regexp.MustCompile(`<sample \d+ *>`).FindAllString(string(Must(os.ReadFile(path))(t)), -1)
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	replaced := 0 // samples that the files still had, which varies with the pages that they reuse
	for seed := range uint64(6) {
		st, random, n := NewStore(t), rand.New(rand.NewPCG(seed, 0)), 0
		r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 200, Seed: seed, Policy: []Policy{Uniform, Newest}[seed%2]}))(t)
		for step := range 25 {
			for range 1 + random.IntN(150) {
				n++
				require.NoError(t, r.Add(fmt.Appendf(nil, "<sample %05d%*s>", n, random.IntN(1+int(seed)), "")))
			}
			if kept := st.Checkpoints(); step%6 == 5 {
				Must(st.Rollback(kept[random.IntN(len(kept))].ID))(t)
			} else if step < 24 {
				CheckpointWith(t, st, step, "model")
			}
		}
		require.NoError(t, st.Flush())
		want := heldSamples(t, st)
		held := slices.Compact(slices.Sorted(slices.Values(slices.Concat(want...))))
		replaced += len(inFile(st.Path())) - len(held)

		backup := filepath.Join(t.TempDir(), "backup.db")
		var done, total int64
		require.NoError(t, st.Backup(t.Context(), backup, &MaintenanceOptions{Progress: func(d, all int64) {
			require.GreaterOrEqual(t, d, done)
			done, total = d, all
		}}))
		require.Equal(t, total, done)
		require.NoError(t, st.Close())
		require.NoError(t, Compact(t.Context(), st.Path(), nil))
		for _, path := range []string{backup, st.Path()} {
			CheckFile(t, path)
			require.Equal(t, held, inFile(path))
			require.Equal(t, want, heldSamples(t, OpenStore(t, path, nil)))
		}
	}
	require.Greater(t, replaced, 100)
}

// pagedReservoir returns a store whose reservoir "r" has about 500 segments, since each is small while so many others are open.
func pagedReservoir(t *testing.T) (*Store, *Reservoir[[]byte]) {
	st := OpenStore(t, filepath.Join(t.TempDir(), "paged.db"), nil)
	for i := range 600 {
		require.NoError(t, Must(OpenReservoir(st, fmt.Sprint("small-", i), codec.Bytes{}, ReservoirOptions{Capacity: 1}))(t).Add(nil))
	}
	r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 1500, Policy: Newest}))(t)
	for n := range 1500 {
		require.NoError(t, r.Add(fmt.Appendf(nil, "%10000d", n)))
	}
	CheckpointWith(t, st, 1, "model")
	return st, r
}

func pagesOfReservoir(t *testing.T, st *Store) blocks.Refs {
	return ManifestOf[reservoir.Manifest](t, st, ManifestOf[state.Head](t, st, state.KeeperOf(st).Saved.Head).Reservoir("r")).Segments.Pages
}

func TestCheckpointsSharePagesOfSegments(t *testing.T) {
	st, r := pagedReservoir(t)
	before := pagesOfReservoir(t, st)
	require.Greater(t, len(before), 1)
	for n := range 4 {
		require.NoError(t, r.Add(fmt.Append(nil, "new ", n)))
	}
	CheckpointWith(t, st, 2, "model")
	require.NotEqual(t, before[0], pagesOfReservoir(t, st)[0])
	require.Equal(t, before[1:], pagesOfReservoir(t, st)[1:len(before)])

	require.NoError(t, st.RemoveCheckpoint(1))
	want := heldSamples(t, st)
	require.NoError(t, st.Close())
	CheckFile(t, st.Path())
	require.NoError(t, Compact(t.Context(), st.Path(), nil))
	CheckFile(t, st.Path())
	require.True(t, slices.EqualFunc(want, heldSamples(t, OpenStore(t, st.Path(), nil)), slices.Equal))
}

func TestALostPageOfSegmentsLosesOnlyItsSamples(t *testing.T) {
	st, _ := pagedReservoir(t)
	Wreck(t, st, pagesOfReservoir(t, st)[1])
	out, report := Salvaged(t, st.Path())
	require.Len(t, Losses(report), 1)
	kept := Must(out.ReservoirStats("r"))(t).Held
	require.Equal(t, 1500, kept+report.Damage[0].Count)
	require.True(t, kept > 0 && kept < 1500, kept)
}

func TestManyReservoirsShareOneWriteBuffer(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	st, before := NewStore(t), heap()
	var all []*Reservoir[[]byte]
	for i := range 1000 {
		all = append(all, Must(OpenReservoir(st, fmt.Sprint("r", i), codec.Bytes{}, ReservoirOptions{Capacity: 5}))(t))
	}
	sample := bytes.Repeat([]byte{1}, 30<<10)
	for round := range 5 {
		for i, r := range all {
			require.NoError(t, r.Add(fmt.Append(sample[:30<<10-10], round, i)))
		}
	}
	require.Less(t, heap()-before, 200<<20)
	require.NoError(t, st.Flush())
	require.True(t, bytes.HasSuffix(Must(all[7].At(3))(t), []byte("3 7")))
}

func TestResumeChecksWhatOnlySomeCheckpointsShare(t *testing.T) {
	st := OpenStore(t, filepath.Join(t.TempDir(), "doomed.db"), nil)
	r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 100}))(t)
	for step, adds := range []int{1, 1, reservoir.ResumeCheckSize>>20 + 1, 1} {
		for range adds {
			require.NoError(t, r.Add(append(fmt.Appendf(nil, "sample %d.", r.Seen()), make([]byte, 1<<20)...)))
		}
		CheckpointWith(t, st, step, "model")
	}
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "sample 1.")
	_, err := OpenStore(t, st.Path(), nil).Resume()
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorContains(t, err, "the newest intact one is checkpoint 1")
}

func TestSalvagedCheckpointsStillShareTheirSamples(t *testing.T) {
	for _, policy := range []Policy{Uniform, Newest} {
		st := OpenStore(t, filepath.Join(t.TempDir(), "doomed.db"), &Options{Keep: -1})
		r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 1000, Policy: policy}))(t)
		for step := range 20 {
			for r.Seen() < 1000+20*step {
				require.NoError(t, r.Add(fmt.Appendf(nil, "sample %04d.%2000s", r.Seen(), "")))
			}
			CheckpointWith(t, st, step, "model")
		}
		want := heldSamples(t, st)
		require.NoError(t, st.Close())
		bad := []string{"sample 0000.", "sample 0700.", "sample 1379."}
		if policy == Uniform {
			bad = bad[:2] // the last may not have been kept
		}
		for _, text := range bad {
			FlipBit(t, st.Path(), text)
		}
		out, _ := Salvaged(t, st.Path())
		require.Less(t, FileSize(t, out), 2*FileSize(t, st))
		for i, got := range heldSamples(t, out) {
			intact := slices.DeleteFunc(want[i], func(sample string) bool { return slices.Contains(bad, sample[:12]) })
			if policy == Newest {
				slices.Sort(intact) // oldest first
			}
			require.True(t, slices.Equal(intact, got), "%s, version %d", policy, i)
		}
	}
}
