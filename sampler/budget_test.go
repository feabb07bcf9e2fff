package sampler_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

func (d *table) measure(rows []int) (samples, padded int) {
	longest := 0
	for _, row := range rows {
		samples, longest = samples+int(d.samples[row]), max(longest, int(d.samples[row]))
	}
	return samples, longest * len(rows)
}

func heavyTailed(rows int) *table {
	d, random := &table{}, rand.New(rand.NewPCG(5, 6))
	for range rows {
		d.samples = append(d.samples, 1+uint32(math.Exp(3+2*random.NormFloat64())))
	}
	return d
}

func TestBudgetTakesWholeSequencesUntilTheNextWouldNotFit(t *testing.T) {
	data := heavyTailed(20_000)
	order := epochsOf(t, Shuffle{}, data, 1)[0]
	for _, budget := range []int{1, 500, 1 << 20, 1 << 40} {
		var want [][]int
		room := -1
		for _, row := range order {
			if room -= int(data.samples[row]); room < 0 {
				want, room = append(want, nil), budget-int(data.samples[row])
			}
			want[len(want)-1] = append(want[len(want)-1], row)
		}
		var got [][]int
		for _, b := range batchesOf(t, Spec{Order: Shuffle{}, MaxSamples: budget, Seed: 1, Epochs: 1}, data) {
			got = append(got, b.Rows)
		}
		require.Equal(t, want, got)
	}
}

// requireGrouped checks the guarantees of GroupByLength, and returns the epoch's padding and how
// full its batches are, as fractions.
func requireGrouped(t *testing.T, data *table, budget int) (padding, fullness float64) {
	t.Helper()
	batches := batchesOf(t, Spec{Order: Shuffle{}, MaxSamples: budget, GroupByLength: true, Epochs: 1}, data)
	require.Equal(t, upTo(data.Len()), sorted(rowsIn(batches)))
	var allSamples, allPadded float64
	for _, b := range batches {
		samples, padded := data.measure(b.Rows)
		require.Less(t, 10*(padded-samples), samples)
		require.True(t, padded <= budget || len(b.Rows) == 1)
		allSamples, allPadded = allSamples+float64(samples), allPadded+float64(padded)
	}
	return allPadded/allSamples - 1, allSamples / float64(budget*len(batches))
}

func TestGroupByLength(t *testing.T) {
	_, fullness := requireGrouped(t, heavyTailed(40_000), 8192)
	require.Greater(t, fullness, 0.7)

	data := classesOf(5000)
	var lengths []int
	for _, b := range batchesOf(t, Spec{Order: Shuffle{}, MaxSamples: 200, Batch: 30, GroupByLength: true, Epochs: 1}, data) {
		require.LessOrEqual(t, len(b.Rows), 30)
		lengths = append(lengths, int(data.samples[b.Rows[0]]))
	}
	require.Greater(t, distinct(lengths[:20]), 5, "batches must not come in order of length")
}

func TestGroupByLengthOnPublicData(t *testing.T) {
	dir := os.Getenv("SAMPLESTORE_DATA")
	if dir == "" {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	for name, lengthsOf := range map[string]func(*testing.T, []byte) []uint32{
		"ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf": linesPerID,
		"ctf/unit/50x20_jagged_sequences_dense.txt":   linesPerID,
		"csv/banking77_train.csv":                     wordsPerRow,
		"jsonl/slurp_test.jsonl":                      tokensPerRecord,
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		for _, budget := range []int{256, 4096} {
			padding, fullness := requireGrouped(t, &table{samples: lengthsOf(t, text)}, budget)
			t.Logf("%s, budget %d: %.1f%% padding, batches %.0f%% full", name, budget, 100*padding, 100*fullness)
		}
	}
}

func linesPerID(_ *testing.T, text []byte) (lengths []uint32) {
	current := ""
	for line := range strings.Lines(string(text)) {
		id, _, _ := strings.Cut(line, "|")
		if id = strings.TrimSpace(id); id != "" && id != current {
			current, lengths = id, append(lengths, 0)
		}
		lengths[len(lengths)-1]++
	}
	return lengths
}

func wordsPerRow(t *testing.T, text []byte) (lengths []uint32) {
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	require.NoError(t, err)
	for _, row := range rows[1:] {
		lengths = append(lengths, uint32(len(strings.Fields(row[0]))))
	}
	return lengths
}

func tokensPerRecord(t *testing.T, text []byte) (lengths []uint32) {
	for line := range bytes.Lines(text) {
		var record struct{ Tokens []any }
		require.NoError(t, json.Unmarshal(line, &record))
		lengths = append(lengths, uint32(len(record.Tokens)))
	}
	return lengths
}
