package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// doomedStore returns a store that is not verified at the end. It has dataset "d" of 100 rows, array "a" of three
// pages, reservoir "r", a loader, and checkpoints 1 and 2. Only the second has samples 20 to 29, in slots 0 to 9.
func doomedStore(t *testing.T) *Store {
	st := openStore(t, filepath.Join(t.TempDir(), "doomed.db"), nil)
	d := createDataset(t, st, "d", sequences(0, 100))
	w := must(st.CreateArray("a", nil))(t)
	require.NoError(t, AppendArray(w, batch.Span(nil, 0, 2*column.PageLen+5)))
	require.NoError(t, w.Commit())
	l := must(st.Loader("main", must(d.Subset(ByRange(10, 90)))(t), shuffled(4, 0), nil))(t)
	r := must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 20, Policy: Newest}))(t)
	for n := range 30 {
		require.NoError(t, r.Add(fmt.Appendf(nil, "sample %d.%s", n, make([]byte, n/10%2*100))))
		if n == 19 || n == 29 {
			takeKeys(t, l, 2)
			checkpointWith(t, st, n+1, fmt.Sprint("model at ", n+1))
		}
	}
	return st
}

func damageOf(t *testing.T, path string) *Report {
	t.Helper()
	report, err := Verify(t.Context(), path, nil)
	require.ErrorIs(t, err, ErrCorrupt)
	require.NotNil(t, report)
	return report
}

// forge commits a changed state, whose checksums are all right.
func forge(t *testing.T, st *Store, change func(*blocks.Stage, *state.Saved)) {
	stage := st.file.Stage()
	defer stage.Release()
	next := st.keeper.Saved
	next.Objects = state.PagesOf(next.Objects.Flat())
	change(stage, &next)
	require.NoError(t, st.keeper.Commit(stage, next))
	st.keeper.Closed = true
	require.NoError(t, st.file.Close())
}

type forger struct {
	*testing.T
	*blocks.Stage
	*state.Saved
	file *blocks.File
}

func rewrite[M any](f forger, ref *blocks.Ref, change func(*M)) {
	var m M
	require.NoError(f, f.file.Manifest(*ref, &m))
	change(&m)
	*ref = must(f.PutManifest(&m))(f)
}

func inlineColumn[T intarray.Integer](values ...T) column.Column {
	return column.Column{Len: len(values), Tail: intarray.Encode(values).Bytes()}
}

func TestVerifyNamesEachInvariant(t *testing.T) {
	dataset := func(change func(forger, *datasetManifest)) func(forger) {
		return func(f forger) {
			rewrite(f, &f.Objects.Get("d").Manifest, func(m *datasetManifest) { change(f, m) })
		}
	}
	reservoir := func(change func(*reservoirManifest)) func(forger) {
		return func(f forger) {
			rewrite(f, &f.Head, func(h *state.Head) { rewrite(f, &h.Reservoirs[0].Manifest, change) })
		}
	}
	keysOf := func(key func(row int) string) func(forger) {
		return dataset(func(f forger, m *datasetManifest) {
			var keys index.KeyBuffer
			for row := range m.Rows {
				keys.Add(index.HashKey(key(row)), row)
			}
			must(keys.Merge(nil, func([]index.KeySlot) error { return nil }, func(page []byte) (err error) {
				m.Keys[0].Blocks[0], err = f.PutPayload(ondisk.KindIndex, page)
				return err
			}))(f)
		})
	}
	for _, c := range []struct {
		invariant int
		says      string
		change    func(forger)
	}{
		{invariantPresence, "is missing", dataset(func(_ forger, m *datasetManifest) { m.Blocks[0].Hash[0]++ })},
		{invariantIDs, "the last given is 1", func(f forger) { f.LastCheckpoint = 1 }},
		{invariantNames, `both named "r"`, func(f forger) { f.Objects.Get("d").Name = "r" }},
		{invariantNames, "repeated", func(f forger) { f.Objects.Get("d").Name = "a" }},
		{invariantRecords, "100 rows: 0-99", dataset(func(_ forger, m *datasetManifest) { m.BlockSalts = inlineColumn(1) })},
		{invariantRecords, "fails its check", reservoir(func(m *reservoirManifest) {
			facts := must(intarray.Decode([]uint32(nil), must(intarray.Parse(m.Segments.Tail.Layouts))(t)))(t)
			facts[2]++
			m.Segments.Tail.Layouts = intarray.Encode(facts).Bytes()
		})},
		{invariantTotals, "bytes is stated as 1", dataset(func(_ forger, m *datasetManifest) { m.Bytes = 1 })},
		{invariantTotals, "100 rows, not 99", dataset(func(_ forger, m *datasetManifest) { m.Rows-- })},
		{invariantTotals, "fingerprint", dataset(func(_ forger, m *datasetManifest) { m.Fingerprint++ })},
		{invariantTotals, "fingerprint", dataset(func(_ forger, m *datasetManifest) { m.BlockFingerprints = inlineColumn(1) })},
		{invariantTotals, "chunks", dataset(func(_ forger, m *datasetManifest) { m.ChunkSize = 100 })},
		{invariantTotals, "class of row 1", dataset(func(_ forger, m *datasetManifest) { m.Labels = inlineColumn(make([]int, 100)...) })},
		{invariantTotals, "size column", dataset(func(_ forger, m *datasetManifest) { m.Sizes = inlineColumn(9) })},
		{invariantKeys, "does not have the keys", dataset(func(_ forger, m *datasetManifest) { m.Keys = nil })},
		{invariantKeys, "does not have the keys", keysOf(func(row int) string { return fmt.Sprint("key-", row^1) })},
		{invariantKeys, "would miss", dataset(func(_ forger, m *datasetManifest) { m.Keys[0].Homes *= 2 })},
		{invariantKeys, "both have the key", dataset(func(_ forger, m *datasetManifest) { m.Keys = append(m.Keys, m.Keys[0]) })},
		{invariantSlots, "fill 20 slots, not 21", reservoir(func(m *reservoirManifest) { m.Header.Capacity++ })},
		{invariantBlobs, "its size", func(f forger) {
			e := *f.History.Resumable()
			rewrite(f, &e.Blobs, func(list *[]savedBlob) { (*list)[0].Size++ })
			f.Record(e)
		}},
		{invariantArrays, "bounds", func(f forger) { rewrite(f, &f.Objects.Get("a").Manifest, func(m *arrayManifest) { m.Max++ }) }},
		{invariantArrays, "length", func(f forger) {
			rewrite(f, &f.Objects.Get("a").Manifest, func(m *arrayManifest) { m.Values.Len++ })
		}},
		{invariantLoaders, "its spec", func(f forger) {
			rewrite(f, &f.Head, func(h *state.Head) { h.Loaders[0].State.Spec = []byte("{") })
		}},
	} {
		t.Run(c.says, func(t *testing.T) {
			st := doomedStore(t)
			forge(t, st, func(stage *blocks.Stage, next *state.Saved) { c.change(forger{t, stage, next, st.file}) })
			found := damageOf(t, st.path).Damage[0]
			require.Contains(t, found.String(), c.says)
			require.Equal(t, c.invariant, found.Invariant, found)
		})
	}
}

func TestVerifyNamesObjectsKeysAndCheckpoints(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	for _, text := range []string{"data of 17", "data of 18", "key-50", "sample 25.", "model at 30"} {
		damage(t, st.path, text)
	}
	before := must(os.ReadFile(st.path))(t)
	report := damageOf(t, st.path)
	require.Equal(t, before, must(os.ReadFile(st.path))(t))
	for i := range report.Damage {
		report.Damage[i].Detail = ""
	}
	require.Equal(t, []Damage{
		{Invariant: 6, Kind: KindDataset, Name: "d", Count: 3, Rows: [][2]int{{17, 18}, {50, 50}}, Keys: []string{"key-17", "key-18"}},
		{Invariant: 2, Kind: KindReservoir, Name: "r", Head: true, Checkpoints: []int{2}, Count: 1, Rows: [][2]int{{5, 5}}},
		{Invariant: 2, Kind: KindBlob, Name: "model", Checkpoints: []int{2}},
	}, report.Damage)
	require.Equal(t, 1, report.Checkpoint)
}

func TestVerifyNamesTheObjectsOfAFileThatOpenRefuses(t *testing.T) {
	st := doomedStore(t)
	createDataset(t, st, "plain", []Sequence{{Data: []byte("lost")}, {Data: []byte("lost")}})
	require.NoError(t, st.Close())
	damage(t, st.path, "lost")
	damage(t, st.path, "manifests") // the name of a bucket
	found := damageOf(t, st.path).Damage
	require.Len(t, found, 2)
	require.Equal(t, invariantPages, found[0].Invariant)
	require.Equal(t, `dataset "plain": records fail their checksums (invariant 6); 2 rows: 0-1, which are also their keys`, found[1].String())
}

func TestVerifyReadsTheFilesOfADatasetInPlace(t *testing.T) {
	st, source := inPlaceStore(t)
	must(Verify(t.Context(), st.path, nil))(t)
	damage(t, source, "line 3")
	found := damageOf(t, st.path).Damage
	require.Len(t, found, 1)
	require.Equal(t, []any{invariantSources, []string{"name 3"}}, []any{found[0].Invariant, found[0].Keys})
}

// inPlaceStore returns a store that is not verified at the end, with dataset "d" of the ten lines of a file.
func inPlaceStore(t *testing.T) (st *Store, source string) {
	st, source = openStore(t, filepath.Join(t.TempDir(), "doomed.db"), nil), filepath.Join(t.TempDir(), "lines")
	var lines []byte
	for n := range 10 {
		lines = fmt.Appendf(lines, "line %d\n", n)
	}
	require.NoError(t, os.WriteFile(source, lines, 0o600))
	w := must(st.CreateDataset("d", nil))(t)
	require.NoError(t, w.useFile(source))
	for n := range 10 {
		seq := Sequence{Key: fmt.Sprint("name ", n), Data: fmt.Appendf(nil, "<line %d>", n)}
		require.NoError(t, w.appendInPlace(seq, []extent{{Offset: int64(7 * n), At: 1, Size: 6}}))
	}
	require.NoError(t, w.Commit())
	return st, source
}

func TestVerifySpansWavesAndKeyRuns(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 50))
	w := must(st.AppendDataset("d"))(t)
	for n := range 20 {
		require.NoError(t, w.Append(Sequence{Data: bytes.Repeat([]byte{byte(n)}, 1<<20), Label: fmt.Sprint(n)}))
	}
	require.NoError(t, w.Commit())
	require.Len(t, must(st.Dataset("d"))(t).keys, 2)
	var done, total int64
	report := must(Verify(t.Context(), st.path, &MaintenanceOptions{Progress: func(d, of int64) { done, total = d, of }}))(t)
	require.Greater(t, report.Bytes, waveSize)
	require.Equal(t, []int64{int64(report.Bytes), int64(report.Bytes)}, []int64{done, total})

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Verify(ctx, st.path, nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestResumeNamesTheNewestIntactCheckpoint(t *testing.T) {
	for _, text := range []string{"model at 30", "sample 25."} {
		st := doomedStore(t)
		require.NoError(t, st.Close())
		damage(t, st.path, text)
		st = openStore(t, st.path, nil)
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, "the newest intact one is checkpoint 1")
		require.Equal(t, "model at 20", modelOf(t, must(st.Rollback(1))(t)))
	}
}

func TestResumeChecksAllThatACheckpointAdded(t *testing.T) {
	st := doomedStore(t)
	r := must(OpenReservoir(st, "large", codec.Bytes{}, ReservoirOptions{Capacity: 1000}))(t)
	for n := range 2 * resumeCheckSize >> 16 {
		require.NoError(t, r.Add(fmt.Appendf(nil, "large %d.%s", n, make([]byte, 1<<16))))
	}
	checkpointWith(t, st, 40, "model at 40")
	require.NoError(t, st.Close())
	damage(t, st.path, "large 0.")
	_, err := openStore(t, st.path, nil).Resume()
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorContains(t, err, "the newest intact one is checkpoint 2")
}

func TestVerifyNamesDamageWithoutTheRootPointer(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	damage(t, st.path, "data of 17")
	whole := must(os.ReadFile(st.path))(t)
	clear(whole[:2*4096])
	require.NoError(t, os.WriteFile(st.path, whole, 0o600))
	report := damageOf(t, st.path)
	require.Len(t, report.Damage, 3)
	require.Contains(t, report.Damage[1].Detail, "may not be the last one saved")
	require.Equal(t, []string{"key-17"}, report.Damage[2].Keys)
	require.Zero(t, report.Checkpoint, "none can be resumed from this file")
}

func TestResumeHealsADamagedHead(t *testing.T) {
	st := doomedStore(t)
	openNumbers(t, st, "only in the head", ReservoirOptions{Capacity: 1})
	require.NoError(t, st.Close())
	damage(t, st.path, "only in the head")
	st = openStore(t, st.path, nil)
	require.Equal(t, 2, must(st.Resume())(t).ID)
	require.NoError(t, st.Close())
	checkFile(t, st.path)
}

func TestBackupAndCompactKeepAllButRemovedData(t *testing.T) {
	st := doomedStore(t)
	createDataset(t, st, "private", []Sequence{{Data: []byte(strings.Repeat("to be erased", 1000))}})
	require.NoError(t, st.Remove("private", nil))
	require.Contains(t, string(must(os.ReadFile(st.path))(t)), "to be erased")
	backup, root := filepath.Join(t.TempDir(), "backup.db"), st.file.Root()
	require.NoError(t, openStore(t, st.path, &Options{ReadOnly: true}).Backup(t.Context(), backup, nil))
	require.ErrorIs(t, st.Backup(t.Context(), backup, nil), ErrExists)
	require.NoError(t, st.Close())
	require.NoError(t, Compact(t.Context(), st.path, nil))
	for _, path := range []string{backup, st.path} {
		checkFile(t, path)
		require.False(t, bytes.Contains(must(os.ReadFile(path))(t), []byte("to be erased")))
		copied := openStore(t, path, nil)
		require.Equal(t, root, copied.file.Root())
		require.Equal(t, "model at 30", string(must(io.ReadAll(must(must(copied.Resume())(t).Blob("model"))(t)))(t)))
	}
}

func TestACopyThatFailsLeavesNothing(t *testing.T) {
	st := doomedStore(t)
	dir := filepath.Dir(st.path)
	ctx, cancel := context.WithCancel(t.Context())
	err := st.Backup(ctx, filepath.Join(dir, "backup.db"), &MaintenanceOptions{Progress: func(_, _ int64) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, st.Close())

	damage(t, st.path, "data of 17")
	before := must(os.ReadFile(st.path))(t)
	require.ErrorIs(t, Compact(t.Context(), st.path, nil), ErrCorrupt)
	require.ErrorContains(t, openStore(t, st.path, &Options{ReadOnly: true}).Backup(t.Context(), filepath.Join(dir, "backup.db"), nil), "salvage")
	require.Equal(t, before, must(os.ReadFile(st.path))(t))
	require.Len(t, must(os.ReadDir(dir))(t), 1)
}

func TestALiveReaderSeesTheSavedStateAndChangesNoDraw(t *testing.T) {
	draws := func(look func(*Store)) []int {
		st := newStore(t)
		r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 50})
		addRange(t, r, 0, 100)
		checkpointWith(t, st, 1, "model")
		addRange(t, r, 100, 200)
		look(st)
		drawn := make([]int, 20)
		require.NoError(t, r.Sample(drawn))
		return drawn
	}
	require.Equal(t, draws(func(*Store) {}), draws(func(st *Store) {
		r := openNumbers(t, openStore(t, st.path, &Options{ReadOnly: true}), "r", ReservoirOptions{})
		require.Equal(t, 100, r.Seen())
		require.NoError(t, r.Sample(make([]int, 7)))
	}))
}

func TestAReaderThatYieldedIsNeverToldThatAKeyIsAbsent(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 100))
	d := must(openStore(t, st.path, &Options{ReadOnly: true}).Dataset("d"))(t)
	_, err := d.Get("no such key")
	require.ErrorIs(t, err, ErrNotFound)

	st = reopen(t, st)
	require.NoError(t, st.Remove("d", nil))
	for n := range 100 {
		createDataset(t, st, fmt.Sprint(n), []Sequence{{Data: fmt.Append(nil, n)}})
	}
	_, err = d.Get("key-5")
	require.ErrorIs(t, err, ErrChanged)
}

func TestTheSocketCanBeTurnedOff(t *testing.T) {
	st := newStore(t)
	require.NoError(t, st.Close())
	openStore(t, st.path, &Options{NoSocket: true})
	_, err := Open(st.path, &Options{ReadOnly: true, LockTimeout: 1})
	require.ErrorIs(t, err, ErrLocked)
}
