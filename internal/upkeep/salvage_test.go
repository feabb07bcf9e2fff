package upkeep_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/array"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func samplesOf(t *testing.T, st *Store, name string) (numbers []int) {
	for sample, err := range Must(OpenReservoir(st, name, codec.Bytes{}, ReservoirOptions{}))(t).All() {
		require.NoError(t, err)
		var n int
		Must(fmt.Sscanf(string(sample), "sample %d", &n))(t)
		numbers = append(numbers, n)
	}
	return numbers
}

func TestSalvageKeepsIntactRowsAndCheckpoints(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	for _, text := range []string{"data of 17", "sample 25.", "model at 30"} {
		FlipBit(t, st.Path(), text)
	}
	out, report := Salvaged(t, st.Path())
	require.Equal(t, []string{"reservoir r [[5 5]] [2]", "blob model [] [2]", "dataset d [[17 17]] []"}, Losses(report))
	require.Equal(t, slices.Delete(Sequences(0, 100), 17, 18), RowsOf(t, out, "d"))
	require.Equal(t, slices.Delete(batch.Span(nil, 10, 30), 15, 16), samplesOf(t, out, "r"), "oldest first")
	require.Equal(t, OriginSalvaged, out.Checkpoints()[1].Origin)
	require.Equal(t, "model at 20", ModelOf(t, Must(out.Resume())(t)))
	require.Equal(t, batch.Span(nil, 0, 20), samplesOf(t, out, "r"))
	require.NotEqual(t, state.KeeperOf(st).Saved.Lineage[0].ID, state.KeeperOf(out).Saved.Lineage[0].ID, "it must not pass for a later state of the original")
}

func TestSalvagedRowsKeepKeysThatWereRowNumbers(t *testing.T) {
	st := doomedStore(t)
	CreateDataset(t, st, "plain", []Sequence{{Data: []byte("zero")}, {Data: []byte("the lost one")}, {Data: []byte("two")}})
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "the lost one")
	out, report := Salvaged(t, st.Path())
	require.Equal(t, []string{"1"}, report.Damage[0].Keys)
	require.Equal(t, "two", string(Must(Must(out.Dataset("plain"))(t).Get("2"))(t).Data))
}

func TestSalvageLosesNothingThatCanBeRebuilt(t *testing.T) {
	st := doomedStore(t)
	position := Must(st.LoaderState("main"))(t).Position
	Wreck(t, st, ObjectOf[dataset.Manifest](t, st, "d").Keys[0].Blocks[0])
	out, report := Salvaged(t, st.Path())
	require.Len(t, report.Damage, 1)
	require.Empty(t, Losses(report))
	require.Equal(t, position, Must(out.CopyLoader("main", nil, nil))(t).Position())
}

func TestSalvageNeedsNoneOfBboltsPages(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	whole := Must(os.ReadFile(st.Path()))(t)
	for page := range slices.Chunk(whole, 4096) {
		if kind := page[8]; page[9] == 0 && (kind == 1 || kind == 4 || kind == 16 || kind == 2 && page[24] != 8) {
			clear(page)
		}
	}
	require.NoError(t, os.WriteFile(st.Path(), whole, 0o600))
	out, report := Salvaged(t, st.Path())
	require.Len(t, report.Damage, 1)
	require.Equal(t, state.KeeperOf(st).Saved.CatalogPages, state.KeeperOf(out).Saved.CatalogPages)
	require.Equal(t, "model at 30", ModelOf(t, Must(out.Resume())(t)))
}

func TestSalvageFindsWhatALostListNamed(t *testing.T) {
	t.Run("root", func(t *testing.T) {
		st := doomedStore(t)
		Wreck(t, st, state.KeeperOf(st).File.Root())
		out, _ := Salvaged(t, st.Path())
		require.Equal(t, []blocks.Ref{state.KeeperOf(st).Saved.CatalogPages[0], state.KeeperOf(st).Saved.Head, state.KeeperOf(st).Saved.HistoryPages[0]}, []blocks.Ref{state.KeeperOf(out).Saved.CatalogPages[0], state.KeeperOf(out).Saved.Head, state.KeeperOf(out).Saved.HistoryPages[0]})
	})
	t.Run("root, of a head that needs a feature", func(t *testing.T) {
		st := Reopen(t, doomedStore(t))
		AddRange(t, OpenNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 0, 2)
		require.NoError(t, st.Flush())
		require.NotNil(t, HeadOf(t, st).Prepared)
		Wreck(t, st, state.KeeperOf(st).File.Root())
		out, _ := Salvaged(t, st.Path())
		require.Equal(t, state.KeeperOf(st).Saved.Head, state.KeeperOf(out).Saved.Head)
	})
	t.Run("catalog", func(t *testing.T) {
		st := doomedStore(t)
		Wreck(t, st, state.KeeperOf(st).Saved.CatalogPages[0])
		out, _ := Salvaged(t, st.Path())
		require.Equal(t, Sequences(0, 100), RowsOf(t, out, "recovered-dataset"))
		require.Equal(t, 2*column.PageLen+5, Must(out.Array("recovered-array"))(t).Len())
	})
	t.Run("dataset", func(t *testing.T) {
		st := doomedStore(t)
		Wreck(t, st, state.KeeperOf(st).Saved.Objects.Get("d").Manifest)
		out, _ := Salvaged(t, st.Path())
		want := Sequences(0, 100)
		for i := range want {
			want[i].Label = fmt.Sprint("lost-class-", i%3)
		}
		require.Equal(t, want, RowsOf(t, out, "recovered-rows"))
	})
	t.Run("head", func(t *testing.T) {
		st := doomedStore(t)
		Wreck(t, st, state.KeeperOf(st).Saved.Head)
		out, _ := Salvaged(t, st.Path())
		require.Len(t, samplesOf(t, out, "recovered-reservoir"), 20)
		require.Equal(t, "model at 30", ModelOf(t, out.Checkpoints()[1]))
	})
	t.Run("history", func(t *testing.T) {
		st := doomedStore(t)
		Wreck(t, st, state.KeeperOf(st).Saved.HistoryPages[0])
		out, _ := Salvaged(t, st.Path())
		_, err := out.Resume()
		require.ErrorContains(t, err, "no checkpoint was salvaged whole")
		Must(out.Rollback(out.Checkpoints()[1].ID))(t)
		require.Equal(t, "model at 30", ModelOf(t, Must(out.Resume())(t)))
	})
}

func TestSalvageCountsTheSamplesOfALostSlotList(t *testing.T) {
	for segment, want := range [][]int{batch.Span(nil, 100, 105), batch.Span(nil, 0, 100)} {
		st := doomedStore(t)
		r := OpenNumbers(t, st, "n", ReservoirOptions{Capacity: 100, Policy: Newest})
		for _, seen := range []int{100, 105} {
			AddRange(t, r, r.Seen(), seen)
			require.NoError(t, st.Flush())
		}
		head := ManifestOf[state.Head](t, st, state.KeeperOf(st).Saved.Head)
		Wreck(t, st, ManifestOf[reservoir.Manifest](t, st, head.Reservoirs[0].Manifest).Segments.Tail.Slots[segment])
		out, report := Salvaged(t, st.Path())
		require.Len(t, Losses(report), 1)
		require.Contains(t, report.Damage[0].String(), []string{"95 slots: 5-99", "so 5 slots can give only"}[segment])
		require.Equal(t, want, NumbersOf(t, OpenNumbers(t, out, "n", ReservoirOptions{})))
	}
}

func TestSalvageSplitsAnArrayAtALostPage(t *testing.T) {
	st := doomedStore(t)
	Wreck(t, st, ObjectOf[array.Manifest](t, st, "a").Values.Pages[1])
	out, report := Salvaged(t, st.Path())
	require.Equal(t, []string{"array a [[65536 131071]] []"}, Losses(report))
	require.Equal(t, column.PageLen, Must(out.Array("a.rows-0-65535"))(t).Len())
	values := Must(DecodeArrayRange[int](nil, Must(out.Array("a.rows-131072-131076"))(t), 0, 5))(t)
	require.Equal(t, batch.Span(nil, 131072, 131077), values)
}

func TestSalvageLeavesADatasetInPlace(t *testing.T) {
	st, source := inPlaceStore(t)
	want := slices.Delete(RowsOf(t, st, "d"), 4, 5)
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "name 4")
	out, _ := Salvaged(t, st.Path())
	require.Equal(t, want, RowsOf(t, out, "d"))
	out = Reopen(t, out) // Windows removes no open file
	require.NoError(t, os.Remove(source))
	_, err := Must(out.Dataset("d"))(t).At(0)
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestSalvageAdoptsARefilledBlockOnce(t *testing.T) {
	for name, key := range map[string]func(*Sequence){"keys": func(*Sequence) {}, "row numbers": func(s *Sequence) { s.Key = "" }} {
		t.Run(name, func(t *testing.T) {
			seqs := Sequences(0, 30)
			for i := range seqs {
				key(&seqs[i])
			}
			st := NewStore(t)
			require.NoError(t, CommitAll(t, Must(st.CreateDataset("d", &DatasetOptions{Schema: Schema{Format: "in the manifest"}}))(t), seqs[:10]))
			require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), seqs[10:20]))
			require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), seqs[20:]))
			killed := st.Path() + ".killed" // before the block's earlier copy was collected
			require.NoError(t, os.WriteFile(killed, Must(os.ReadFile(st.Path()))(t), 0o600))
			FlipBit(t, killed, "in the manifest")

			Must(Salvage(t.Context(), killed, killed+".out", nil))(t)
			rows := RowsOf(t, OpenStore(t, killed+".out", nil), "recovered-rows")
			require.Len(t, rows, len(seqs))
			for i, row := range rows {
				require.Equal(t, seqs[i].Data, row.Data)
			}
		})
	}
}

func TestSalvageKeepsStrayRowsWhoseKeysRepeat(t *testing.T) {
	st, longKey := NewStore(t), "x"+strings.Repeat("é", MaxKeySize/2-1)
	for _, name := range []string{"train", "test"} {
		w := Must(st.CreateDataset(name, &DatasetOptions{Schema: Schema{Format: "in the manifest"}}))(t)
		require.NoError(t, CommitAll(t, w, []Sequence{{Key: "a", Data: []byte(name)}, {Key: longKey, Data: []byte("long " + name)}}))
	}
	copied := st.Path() + ".copy"
	require.NoError(t, os.WriteFile(copied, Must(os.ReadFile(st.Path()))(t), 0o600))
	FlipBit(t, copied, "in the manifest")

	out, _ := Salvaged(t, copied)
	require.Equal(t, []Sequence{
		{Key: "0/a", Data: []byte("train"), Samples: 1},
		{Key: "1/" + longKey[:MaxKeySize-3], Data: []byte("long train"), Samples: 1},
		{Key: "2/a", Data: []byte("test"), Samples: 1},
		{Key: "3/" + longKey[:MaxKeySize-3], Data: []byte("long test"), Samples: 1},
	}, RowsOf(t, out, "recovered-rows"))
}
