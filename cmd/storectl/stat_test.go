package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/cmd/storectl/internal/profile"
	"github.com/samplestore/samplestore/store"
)

func TestStatOfADataset(t *testing.T) {
	path := storeWith(t,
		store.Sequence{Data: []byte("a"), Label: "dog", Samples: 2},
		store.Sequence{Data: []byte("ab"), Label: "cat", Samples: 2},
		store.Sequence{Data: []byte("ab"), Label: "cat", Samples: 2},
		store.Sequence{Data: []byte("ab"), Label: "猫", Samples: 2},
		store.Sequence{Data: []byte("abcd"), Samples: 2},
	)
	_, drawn, _ := strings.Cut(storectl.ok(t, "stat", path, "train", "--classes", "2"), "\n\n")
	drawn = strings.NewReplacer(strings.Repeat("█", 50), "full", strings.Repeat("█", 25), "half", strings.Repeat("█", 16)+"▊", "third").Replace(drawn)
	require.Equal(t, `Sequences by class
  cat  2  full
  dog  1  half
  and 1 in 1 more class (see --classes)
  and 1 with no label

Classes by their sequences: median 1, 99% within 2
  1  2  full
  2  1  half

Sequences by their samples: all have 2

Sequences by their bytes: median 2, 99% within 4
  1  1  third
  2  3  full
  3  0
  4  1  third
`, drawn)

	got := jsonLine[map[string]any](t, "stat", path, "train")
	require.Subset(t, got, map[string]any{"kind": "dataset", "sequences": 5.0, "samples": 10.0, "chunks": 1.0, "classes": 3.0, "bytes": 11.0})
	require.Equal(t, []profile.ClassSize{{Label: "cat", Sequences: 2}, {Label: "dog", Sequences: 1}, {Label: "猫", Sequences: 1}},
		jsonLine[spread](t, "stat", path, "train").Largest)
	require.Contains(t, storectl.ok(t, "stat", storeWith(t), "train"), "sequences  0")
}

func TestStatFitsTheScreenWhateverTheData(t *testing.T) {
	sequences := make([]store.Sequence, 70_000)
	for i := range sequences {
		sequences[i] = store.Sequence{Label: fmt.Sprint(strings.Repeat("猫\n", 40*(1-min(i, 1))), i), Samples: 1 + i%50, Data: make([]byte, i%7)}
	}
	sequences[5].Samples = 1 << 30
	path := storeWith(t, sequences...)
	lines := linesOf(call{terminal: true}.ok(t, "stat", path, "train"))
	require.Less(t, len(lines), 80)
	for _, line := range lines {
		require.LessOrEqual(t, runewidth.StringWidth(line), 80, line)
	}

	s := jsonLine[spread](t, "stat", path, "train")
	require.Equal(t, []int{1, 26, 50, 1 << 30}, []int{s.Samples.Min, s.Samples.Median, s.Samples.P99, s.Samples.Max})
	for _, bin := range s.Samples.Bins {
		want := 0
		for _, seq := range sequences {
			if bin.From <= seq.Samples && seq.Samples <= bin.To {
				want++
			}
		}
		require.Equal(t, want, bin.Count, "%+v", bin)
	}
}

func TestStatOfTheRunState(t *testing.T) {
	path := trainedRun(t, 3)
	require.Subset(t, jsonLine[map[string]any](t, "stat", path), map[string]any{"kind": "store", "datasets": 1.0, "reservoirs": 1.0, "loaders": 1.0, "checkpoints": 4.0})
	require.Subset(t, jsonLine[map[string]any](t, "stat", path, "replay"), map[string]any{"kind": "reservoir", "capacity": 10.0, "held": 10.0, "seen": 12.0})
	require.Equal(t, 2, jsonLine[store.LoaderState](t, "stat", path, "main", "--at", "early").Position.Step)
	require.Regexp(t, `(?s)step +3\n.*train \(40 rows\).*shuffle.*batch=4`, storectl.ok(t, "stat", path, "main"))
	require.Contains(t, storectl.ok(t, "stat", path), "resumes from checkpoint 4 (step 3)")
	require.Equal(t, `replay  reservoir  10 held of 12 seen, capacity 10
train   dataset    40 sequences, 230 B
main    loader     step 3 in epoch 0, of train
`, storectl.ok(t, "ls", path))
	require.Equal(t, `replay  reservoir  8 held of 8 seen, capacity 10
config  blob       4 B
model   blob       9 B
main    loader     step 2 in epoch 0, of train
`, storectl.ok(t, "ls", path, "--at", "early"))
	storectl.fails(t, exitBadInput, "get", path, "main", "0")
}
