package upkeep_test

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
	"github.com/samplestore/samplestore/internal/array"
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blob"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// doomedStore returns a store that is not verified at the end. It has dataset "d" of 100 rows, array "a" of three
// pages, reservoir "r", a loader, and checkpoints 1 and 2. Only the second has samples 20 to 29, in slots 0 to 9.
func doomedStore(t *testing.T) *Store {
	st := OpenStore(t, filepath.Join(t.TempDir(), "doomed.db"), nil)
	d := CreateDataset(t, st, "d", Sequences(0, 100))
	w := Must(st.CreateArray("a", nil))(t)
	require.NoError(t, AppendArray(w, batch.Span(nil, 0, 2*column.PageLen+5)))
	require.NoError(t, w.Commit())
	l := Must(st.Loader("main", Must(d.Subset(ByRange(10, 90)))(t), Shuffled(4, 0), nil))(t)
	r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 20, Policy: Newest}))(t)
	for n := range 30 {
		require.NoError(t, r.Add(fmt.Appendf(nil, "sample %d.%s", n, make([]byte, n/10%2*100))))
		if n == 19 || n == 29 {
			TakeKeys(t, l, 2)
			CheckpointWith(t, st, n+1, fmt.Sprint("model at ", n+1))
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
	stage := state.KeeperOf(st).File.Stage()
	defer stage.Release()
	next := state.KeeperOf(st).Saved
	next.Objects = state.PagesOf(next.Objects.Flat())
	change(stage, &next)
	require.NoError(t, state.KeeperOf(st).Commit(stage, next))
	state.KeeperOf(st).Closed = true
	require.NoError(t, state.KeeperOf(st).File.Close())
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
	*ref = Must(f.PutManifest(&m))(f)
}

func inlineColumn[T intarray.Integer](values ...T) column.Column {
	return column.Column{Len: len(values), Tail: intarray.Encode(values).Bytes()}
}

func TestVerifyNamesEachInvariant(t *testing.T) {
	ofDataset := func(change func(forger, *dataset.Manifest)) func(forger) {
		return func(f forger) {
			rewrite(f, &f.Objects.Get("d").Manifest, func(m *dataset.Manifest) { change(f, m) })
		}
	}
	ofReservoir := func(change func(*reservoir.Manifest)) func(forger) {
		return func(f forger) {
			rewrite(f, &f.Head, func(h *state.Head) { rewrite(f, &h.Reservoirs[0].Manifest, change) })
		}
	}
	withKeys := func(key func(row int) string) func(forger) {
		return ofDataset(func(f forger, m *dataset.Manifest) {
			var keys index.KeyBuffer
			for row := range m.Rows {
				keys.Add(index.HashKey(key(row)), row)
			}
			Must(keys.Merge(nil, func([]index.KeySlot) error { return nil }, func(page []byte) (err error) {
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
		{audit.InvariantPresence, "is missing", ofDataset(func(_ forger, m *dataset.Manifest) { m.Blocks[0].Hash[0]++ })},
		{audit.InvariantIDs, "the last given is 1", func(f forger) { f.LastCheckpoint = 1 }},
		{audit.InvariantNames, `both named "r"`, func(f forger) { f.Objects.Get("d").Name = "r" }},
		{audit.InvariantNames, "repeated", func(f forger) { f.Objects.Get("d").Name = "a" }},
		{audit.InvariantRecords, "100 rows: 0-99", ofDataset(func(_ forger, m *dataset.Manifest) { m.BlockSalts = inlineColumn(1) })},
		{audit.InvariantRecords, "fails its check", ofReservoir(func(m *reservoir.Manifest) {
			facts := Must(intarray.Decode([]uint32(nil), Must(intarray.Parse(m.Segments.Tail.Layouts))(t)))(t)
			facts[2]++
			m.Segments.Tail.Layouts = intarray.Encode(facts).Bytes()
		})},
		{audit.InvariantTotals, "bytes is stated as 1", ofDataset(func(_ forger, m *dataset.Manifest) { m.Bytes = 1 })},
		{audit.InvariantTotals, "100 rows, not 99", ofDataset(func(_ forger, m *dataset.Manifest) { m.Rows-- })},
		{audit.InvariantTotals, "fingerprint", ofDataset(func(_ forger, m *dataset.Manifest) { m.Fingerprint++ })},
		{audit.InvariantTotals, "fingerprint", ofDataset(func(_ forger, m *dataset.Manifest) { m.BlockFingerprints = inlineColumn(1) })},
		{audit.InvariantTotals, "chunks", ofDataset(func(_ forger, m *dataset.Manifest) { m.ChunkSize = 100 })},
		{audit.InvariantTotals, "class of row 1", ofDataset(func(_ forger, m *dataset.Manifest) { m.Labels = inlineColumn(make([]int, 100)...) })},
		{audit.InvariantTotals, "size column", ofDataset(func(_ forger, m *dataset.Manifest) { m.Sizes = inlineColumn(9) })},
		{audit.InvariantKeys, "does not have the keys", ofDataset(func(_ forger, m *dataset.Manifest) { m.Keys = nil })},
		{audit.InvariantKeys, "does not have the keys", withKeys(func(row int) string { return fmt.Sprint("key-", row^1) })},
		{audit.InvariantKeys, "would miss", ofDataset(func(_ forger, m *dataset.Manifest) { m.Keys[0].Homes *= 2 })},
		{audit.InvariantKeys, "both have the key", ofDataset(func(_ forger, m *dataset.Manifest) { m.Keys = append(m.Keys, m.Keys[0]) })},
		{audit.InvariantSlots, "fill 20 slots, not 21", ofReservoir(func(m *reservoir.Manifest) { m.Header.Capacity++ })},
		{audit.InvariantBlobs, "its size", func(f forger) {
			e := *f.History.Resumable()
			rewrite(f, &e.Blobs, func(list *[]blob.Blob) { (*list)[0].Size++ })
			f.Record(e)
		}},
		{audit.InvariantArrays, "bounds", func(f forger) { rewrite(f, &f.Objects.Get("a").Manifest, func(m *array.Manifest) { m.Max++ }) }},
		{audit.InvariantArrays, "length", func(f forger) {
			rewrite(f, &f.Objects.Get("a").Manifest, func(m *array.Manifest) { m.Values.Len++ })
		}},
		{audit.InvariantLoaders, "its spec", func(f forger) {
			rewrite(f, &f.Head, func(h *state.Head) { h.Loaders[0].State.Spec = []byte("{") })
		}},
	} {
		t.Run(c.says, func(t *testing.T) {
			st := doomedStore(t)
			forge(t, st, func(stage *blocks.Stage, next *state.Saved) {
				c.change(forger{t, stage, next, state.KeeperOf(st).File})
			})
			found := damageOf(t, st.Path()).Damage[0]
			require.Contains(t, found.String(), c.says)
			require.Equal(t, c.invariant, found.Invariant, found)
		})
	}
}

func TestVerifyNamesObjectsKeysAndCheckpoints(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	for _, text := range []string{"data of 17", "data of 18", "key-50", "sample 25.", "model at 30"} {
		FlipBit(t, st.Path(), text)
	}
	before := Must(os.ReadFile(st.Path()))(t)
	report := damageOf(t, st.Path())
	require.Equal(t, before, Must(os.ReadFile(st.Path()))(t))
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
	CreateDataset(t, st, "plain", []Sequence{{Data: []byte("lost")}, {Data: []byte("lost")}})
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "lost")
	FlipBit(t, st.Path(), "manifests") // the name of a bucket
	found := damageOf(t, st.Path()).Damage
	require.Len(t, found, 2)
	require.Equal(t, audit.InvariantPages, found[0].Invariant)
	require.Equal(t, `dataset "plain": records fail their checksums (invariant 6); 2 rows: 0-1, which are also their keys`, found[1].String())
}

func TestVerifyReadsTheFilesOfADatasetInPlace(t *testing.T) {
	st, source := inPlaceStore(t)
	Must(Verify(t.Context(), st.Path(), nil))(t)
	FlipBit(t, source, "line 3")
	found := damageOf(t, st.Path()).Damage
	require.Len(t, found, 1)
	require.Equal(t, []any{audit.InvariantSources, []string{"name 3"}}, []any{found[0].Invariant, found[0].Keys})
}

// inPlaceStore returns a store that is not verified at the end, with dataset "d" of the ten lines of a file.
func inPlaceStore(t *testing.T) (st *Store, source string) {
	st, source = OpenStore(t, filepath.Join(t.TempDir(), "doomed.db"), nil), filepath.Join(t.TempDir(), "lines")
	var lines []byte
	for n := range 10 {
		lines = fmt.Appendf(lines, "line %d\n", n)
	}
	require.NoError(t, os.WriteFile(source, lines, 0o600))
	w := Must(st.CreateDataset("d", nil))(t)
	require.NoError(t, dataset.UseFile(w, source))
	for n := range 10 {
		seq := Sequence{Key: fmt.Sprint("name ", n), Data: fmt.Appendf(nil, "<line %d>", n)}
		require.NoError(t, dataset.AppendInPlace(w, seq, []dataset.Extent{{Offset: int64(7 * n), At: 1, Size: 6}}))
	}
	require.NoError(t, w.Commit())
	return st, source
}

func TestVerifySpansWavesAndKeyRuns(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 50))
	w := Must(st.AppendDataset("d"))(t)
	for n := range 20 {
		require.NoError(t, w.Append(Sequence{Data: bytes.Repeat([]byte{byte(n)}, 1<<20), Label: fmt.Sprint(n)}))
	}
	require.NoError(t, w.Commit())
	require.Len(t, ObjectOf[dataset.Manifest](t, st, "d").Keys, 2)
	var done, total int64
	report := Must(Verify(t.Context(), st.Path(), &MaintenanceOptions{Progress: func(d, of int64) { done, total = d, of }}))(t)
	require.Greater(t, report.Bytes, audit.WaveSize)
	require.Equal(t, []int64{int64(report.Bytes), int64(report.Bytes)}, []int64{done, total})

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Verify(ctx, st.Path(), nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestResumeNamesTheNewestIntactCheckpoint(t *testing.T) {
	for _, text := range []string{"model at 30", "sample 25."} {
		st := doomedStore(t)
		require.NoError(t, st.Close())
		FlipBit(t, st.Path(), text)
		st = OpenStore(t, st.Path(), nil)
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, "the newest intact one is checkpoint 1")
		require.Equal(t, "model at 20", ModelOf(t, Must(st.Rollback(1))(t)))
	}
}

func TestResumeChecksAllThatACheckpointAdded(t *testing.T) {
	st := doomedStore(t)
	r := Must(OpenReservoir(st, "large", codec.Bytes{}, ReservoirOptions{Capacity: 1000}))(t)
	for n := range 2 * reservoir.ResumeCheckSize >> 16 {
		require.NoError(t, r.Add(fmt.Appendf(nil, "large %d.%s", n, make([]byte, 1<<16))))
	}
	CheckpointWith(t, st, 40, "model at 40")
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "large 0.")
	_, err := OpenStore(t, st.Path(), nil).Resume()
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorContains(t, err, "the newest intact one is checkpoint 2")
}

func TestVerifyNamesDamageWithoutTheRootPointer(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "data of 17")
	whole := Must(os.ReadFile(st.Path()))(t)
	clear(whole[:2*4096])
	require.NoError(t, os.WriteFile(st.Path(), whole, 0o600))
	report := damageOf(t, st.Path())
	require.Len(t, report.Damage, 3)
	require.Contains(t, report.Damage[1].Detail, "may not be the last one saved")
	require.Equal(t, []string{"key-17"}, report.Damage[2].Keys)
	require.Zero(t, report.Checkpoint, "none can be resumed from this file")
}

func TestResumeHealsADamagedHead(t *testing.T) {
	st := doomedStore(t)
	OpenNumbers(t, st, "only in the head", ReservoirOptions{Capacity: 1})
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "only in the head")
	st = OpenStore(t, st.Path(), nil)
	require.Equal(t, 2, Must(st.Resume())(t).ID)
	require.NoError(t, st.Close())
	CheckFile(t, st.Path())
}

func TestBackupAndCompactKeepAllButRemovedData(t *testing.T) {
	st := doomedStore(t)
	CreateDataset(t, st, "private", []Sequence{{Data: []byte(strings.Repeat("to be erased", 1000))}})
	require.NoError(t, st.Remove("private", nil))
	require.Contains(t, string(Must(os.ReadFile(st.Path()))(t)), "to be erased")
	backup, root := filepath.Join(t.TempDir(), "backup.db"), state.KeeperOf(st).File.Root()
	require.NoError(t, OpenStore(t, st.Path(), &Options{ReadOnly: true}).Backup(t.Context(), backup, nil))
	require.ErrorIs(t, st.Backup(t.Context(), backup, nil), ErrExists)
	require.NoError(t, st.Close())
	require.NoError(t, Compact(t.Context(), st.Path(), nil))
	for _, path := range []string{backup, st.Path()} {
		CheckFile(t, path)
		require.False(t, bytes.Contains(Must(os.ReadFile(path))(t), []byte("to be erased")))
		copied := OpenStore(t, path, nil)
		require.Equal(t, root, state.KeeperOf(copied).File.Root())
		require.Equal(t, "model at 30", string(Must(io.ReadAll(Must(Must(copied.Resume())(t).Blob("model"))(t)))(t)))
	}
}

func TestACopyThatFailsLeavesNothing(t *testing.T) {
	st := doomedStore(t)
	dir := filepath.Dir(st.Path())
	ctx, cancel := context.WithCancel(t.Context())
	err := st.Backup(ctx, filepath.Join(dir, "backup.db"), &MaintenanceOptions{Progress: func(_, _ int64) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, st.Close())

	FlipBit(t, st.Path(), "data of 17")
	before := Must(os.ReadFile(st.Path()))(t)
	require.ErrorIs(t, Compact(t.Context(), st.Path(), nil), ErrCorrupt)
	require.ErrorContains(t, OpenStore(t, st.Path(), &Options{ReadOnly: true}).Backup(t.Context(), filepath.Join(dir, "backup.db"), nil), "salvage")
	require.Equal(t, before, Must(os.ReadFile(st.Path()))(t))
	require.Len(t, Must(os.ReadDir(dir))(t), 1)
}

func TestALiveReaderSeesTheSavedStateAndChangesNoDraw(t *testing.T) {
	draws := func(look func(*Store)) []int {
		st := NewStore(t)
		r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 50})
		AddRange(t, r, 0, 100)
		CheckpointWith(t, st, 1, "model")
		AddRange(t, r, 100, 200)
		look(st)
		drawn := make([]int, 20)
		require.NoError(t, r.Sample(drawn))
		return drawn
	}
	require.Equal(t, draws(func(*Store) {}), draws(func(st *Store) {
		r := OpenNumbers(t, OpenStore(t, st.Path(), &Options{ReadOnly: true}), "r", ReservoirOptions{})
		require.Equal(t, 100, r.Seen())
		require.NoError(t, r.Sample(make([]int, 7)))
	}))
}

func TestAReaderThatYieldedIsNeverToldThatAKeyIsAbsent(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 100))
	d := Must(OpenStore(t, st.Path(), &Options{ReadOnly: true}).Dataset("d"))(t)
	_, err := d.Get("no such key")
	require.ErrorIs(t, err, ErrNotFound)

	st = Reopen(t, st)
	require.NoError(t, st.Remove("d", nil))
	for n := range 100 {
		CreateDataset(t, st, fmt.Sprint(n), []Sequence{{Data: fmt.Append(nil, n)}})
	}
	_, err = d.Get("key-5")
	require.ErrorIs(t, err, ErrChanged)
}

func TestTheSocketCanBeTurnedOff(t *testing.T) {
	st := NewStore(t)
	require.NoError(t, st.Close())
	OpenStore(t, st.Path(), &Options{NoSocket: true})
	_, err := Open(st.Path(), &Options{ReadOnly: true, LockTimeout: 1})
	require.ErrorIs(t, err, ErrLocked)
}
