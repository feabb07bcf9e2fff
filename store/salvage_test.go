package store

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/state"
)

// wreck closes a store, and flips a bit in the middle of some of its blocks.
func wreck(t *testing.T, st *Store, refs ...blocks.Ref) {
	var whole []string
	for _, ref := range refs {
		whole = append(whole, string(must(st.file.Read(nil, ref))(t)))
	}
	require.NoError(t, st.Close())
	for _, block := range whole {
		damage(t, st.path, block[1:])
	}
}

func salvage(t *testing.T, path string) (*Store, *Report) {
	t.Helper()
	before := must(os.ReadFile(path))(t)
	report := must(Salvage(t.Context(), path, path+".out", nil))(t)
	require.Equal(t, before, must(os.ReadFile(path))(t))
	checkFile(t, path+".out")
	return openStore(t, path+".out", nil), report
}

func losses(report *Report) (lost []string) {
	for _, d := range report.Damage {
		if d.Lost {
			lost = append(lost, fmt.Sprint(d.Kind, " ", d.Name, " ", d.Rows, " ", d.Checkpoints))
		}
	}
	return lost
}

func rowsOf(t *testing.T, st *Store, name string) (seqs []Sequence) {
	for seq, err := range must(st.Dataset(name))(t).All() {
		require.NoError(t, err)
		seqs = append(seqs, seq)
	}
	return seqs
}

func samplesOf(t *testing.T, st *Store, name string) (numbers []int) {
	for sample, err := range must(OpenReservoir(st, name, codec.Bytes{}, ReservoirOptions{}))(t).All() {
		require.NoError(t, err)
		var n int
		must(fmt.Sscanf(string(sample), "sample %d", &n))(t)
		numbers = append(numbers, n)
	}
	return numbers
}

func manifestOf[M any](t *testing.T, st *Store, ref blocks.Ref) (m M) {
	require.NoError(t, st.file.Manifest(ref, &m))
	return m
}

func TestSalvageKeepsIntactRowsAndCheckpoints(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	for _, text := range []string{"data of 17", "sample 25.", "model at 30"} {
		damage(t, st.path, text)
	}
	out, report := salvage(t, st.path)
	require.Equal(t, []string{"reservoir r [[5 5]] [2]", "blob model [] [2]", "dataset d [[17 17]] []"}, losses(report))
	require.Equal(t, slices.Delete(sequences(0, 100), 17, 18), rowsOf(t, out, "d"))
	require.Equal(t, slices.Delete(batch.Span(nil, 10, 30), 15, 16), samplesOf(t, out, "r"), "oldest first")
	require.Equal(t, OriginSalvaged, out.Checkpoints()[1].Origin)
	require.Equal(t, "model at 20", modelOf(t, must(out.Resume())(t)))
	require.Equal(t, batch.Span(nil, 0, 20), samplesOf(t, out, "r"))
	require.NotEqual(t, st.keeper.Saved.Lineage[0].ID, out.keeper.Saved.Lineage[0].ID, "it must not pass for a later state of the original")
}

func TestSalvagedRowsKeepKeysThatWereRowNumbers(t *testing.T) {
	st := doomedStore(t)
	createDataset(t, st, "plain", []Sequence{{Data: []byte("zero")}, {Data: []byte("the lost one")}, {Data: []byte("two")}})
	require.NoError(t, st.Close())
	damage(t, st.path, "the lost one")
	out, report := salvage(t, st.path)
	require.Equal(t, []string{"1"}, report.Damage[0].Keys)
	require.Equal(t, "two", string(must(must(out.Dataset("plain"))(t).Get("2"))(t).Data))
}

func TestSalvageLosesNothingThatCanBeRebuilt(t *testing.T) {
	st := doomedStore(t)
	position := must(st.LoaderState("main"))(t).Position
	wreck(t, st, must(st.Dataset("d"))(t).m.Keys[0].Blocks[0])
	out, report := salvage(t, st.path)
	require.Len(t, report.Damage, 1)
	require.Empty(t, losses(report))
	require.Equal(t, position, must(out.CopyLoader("main", nil, nil))(t).Position())
}

func TestSalvageNeedsNoneOfBboltsPages(t *testing.T) {
	st := doomedStore(t)
	require.NoError(t, st.Close())
	whole := must(os.ReadFile(st.path))(t)
	for page := range slices.Chunk(whole, 4096) {
		if kind := page[8]; page[9] == 0 && (kind == 1 || kind == 4 || kind == 16 || kind == 2 && page[24] != 8) {
			clear(page)
		}
	}
	require.NoError(t, os.WriteFile(st.path, whole, 0o600))
	out, report := salvage(t, st.path)
	require.Len(t, report.Damage, 1)
	require.Equal(t, st.keeper.Saved.CatalogPages, out.keeper.Saved.CatalogPages)
	require.Equal(t, "model at 30", modelOf(t, must(out.Resume())(t)))
}

func TestSalvageFindsWhatALostListNamed(t *testing.T) {
	t.Run("root", func(t *testing.T) {
		st := doomedStore(t)
		wreck(t, st, st.file.Root())
		out, _ := salvage(t, st.path)
		require.Equal(t, []blocks.Ref{st.keeper.Saved.CatalogPages[0], st.keeper.Saved.Head, st.keeper.Saved.HistoryPages[0]}, []blocks.Ref{out.keeper.Saved.CatalogPages[0], out.keeper.Saved.Head, out.keeper.Saved.HistoryPages[0]})
	})
	t.Run("catalog", func(t *testing.T) {
		st := doomedStore(t)
		wreck(t, st, st.keeper.Saved.CatalogPages[0])
		out, _ := salvage(t, st.path)
		require.Equal(t, sequences(0, 100), rowsOf(t, out, "recovered-dataset"))
		require.Equal(t, 2*column.PageLen+5, must(out.Array("recovered-array"))(t).Len())
	})
	t.Run("dataset", func(t *testing.T) {
		st := doomedStore(t)
		wreck(t, st, st.keeper.Saved.Objects.Get("d").Manifest)
		out, _ := salvage(t, st.path)
		want := sequences(0, 100)
		for i := range want {
			want[i].Label = lostLabel(i % 3)
		}
		require.Equal(t, want, rowsOf(t, out, "recovered-rows"))
	})
	t.Run("head", func(t *testing.T) {
		st := doomedStore(t)
		wreck(t, st, st.keeper.Saved.Head)
		out, _ := salvage(t, st.path)
		require.Len(t, samplesOf(t, out, "recovered-reservoir"), 20)
		require.Equal(t, "model at 30", modelOf(t, out.Checkpoints()[1]))
	})
	t.Run("history", func(t *testing.T) {
		st := doomedStore(t)
		wreck(t, st, st.keeper.Saved.HistoryPages[0])
		out, _ := salvage(t, st.path)
		_, err := out.Resume()
		require.ErrorContains(t, err, "no checkpoint was salvaged whole")
		must(out.Rollback(out.Checkpoints()[1].ID))(t)
		require.Equal(t, "model at 30", modelOf(t, must(out.Resume())(t)))
	})
}

func TestSalvageCountsTheSamplesOfALostSlotList(t *testing.T) {
	for segment, want := range [][]int{batch.Span(nil, 100, 105), batch.Span(nil, 0, 100)} {
		st := doomedStore(t)
		r := openNumbers(t, st, "n", ReservoirOptions{Capacity: 100, Policy: Newest})
		for _, seen := range []int{100, 105} {
			addRange(t, r, r.Seen(), seen)
			require.NoError(t, st.Flush())
		}
		head := manifestOf[state.Head](t, st, st.keeper.Saved.Head)
		wreck(t, st, manifestOf[reservoirManifest](t, st, head.Reservoirs[0].Manifest).Segments.Tail.Slots[segment])
		out, report := salvage(t, st.path)
		require.Len(t, losses(report), 1)
		require.Contains(t, report.Damage[0].String(), []string{"95 slots: 5-99", "so 5 slots can give only"}[segment])
		require.Equal(t, want, numbersOf(t, openNumbers(t, out, "n", ReservoirOptions{})))
	}
}

func TestSalvageSplitsAnArrayAtALostPage(t *testing.T) {
	st := doomedStore(t)
	wreck(t, st, must(st.Array("a"))(t).m.Values.Pages[1])
	out, report := salvage(t, st.path)
	require.Equal(t, []string{"array a [[65536 131071]] []"}, losses(report))
	require.Equal(t, column.PageLen, must(out.Array("a.rows-0-65535"))(t).Len())
	values := must(DecodeArrayRange[int](nil, must(out.Array("a.rows-131072-131076"))(t), 0, 5))(t)
	require.Equal(t, batch.Span(nil, 131072, 131077), values)
}

func TestSalvageLeavesADatasetInPlace(t *testing.T) {
	st, source := inPlaceStore(t)
	want := slices.Delete(rowsOf(t, st, "d"), 4, 5)
	require.NoError(t, st.Close())
	damage(t, st.path, "name 4")
	out, _ := salvage(t, st.path)
	require.Equal(t, want, rowsOf(t, out, "d"))
	out = reopen(t, out) // Windows removes no open file
	require.NoError(t, os.Remove(source))
	_, err := must(out.Dataset("d"))(t).At(0)
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestSalvageAdoptsARefilledBlockOnce(t *testing.T) {
	for name, key := range map[string]func(*Sequence){"keys": func(*Sequence) {}, "row numbers": func(s *Sequence) { s.Key = "" }} {
		t.Run(name, func(t *testing.T) {
			seqs := sequences(0, 30)
			for i := range seqs {
				key(&seqs[i])
			}
			st := newStore(t)
			require.NoError(t, commitAll(t, must(st.CreateDataset("d", &DatasetOptions{Schema: Schema{Format: "in the manifest"}}))(t), seqs[:10]))
			require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), seqs[10:20]))
			require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), seqs[20:]))
			killed := st.path + ".killed" // before the block's earlier copy was collected
			require.NoError(t, os.WriteFile(killed, must(os.ReadFile(st.path))(t), 0o600))
			damage(t, killed, "in the manifest")

			must(Salvage(t.Context(), killed, killed+".out", nil))(t)
			rows := rowsOf(t, openStore(t, killed+".out", nil), "recovered-rows")
			require.Len(t, rows, len(seqs))
			for i, row := range rows {
				require.Equal(t, seqs[i].Data, row.Data)
			}
		})
	}
}

func TestSalvageKeepsStrayRowsWhoseKeysRepeat(t *testing.T) {
	st, longKey := newStore(t), "x"+strings.Repeat("é", MaxKeySize/2-1)
	for _, name := range []string{"train", "test"} {
		w := must(st.CreateDataset(name, &DatasetOptions{Schema: Schema{Format: "in the manifest"}}))(t)
		require.NoError(t, commitAll(t, w, []Sequence{{Key: "a", Data: []byte(name)}, {Key: longKey, Data: []byte("long " + name)}}))
	}
	copied := st.path + ".copy"
	require.NoError(t, os.WriteFile(copied, must(os.ReadFile(st.path))(t), 0o600))
	damage(t, copied, "in the manifest")

	out, _ := salvage(t, copied)
	require.Equal(t, []Sequence{
		{Key: "0/a", Data: []byte("train"), Samples: 1},
		{Key: "1/" + longKey[:MaxKeySize-3], Data: []byte("long train"), Samples: 1},
		{Key: "2/a", Data: []byte("test"), Samples: 1},
		{Key: "3/" + longKey[:MaxKeySize-3], Data: []byte("long test"), Samples: 1},
	}, rowsOf(t, out, "recovered-rows"))
}
