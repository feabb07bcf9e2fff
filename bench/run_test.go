package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newRun(peers string) *Run {
	return &Run{settings: &settings{scale: 1, rows: *regexp.MustCompile(""), peers: *regexp.MustCompile(peers)}}
}

func TestContestantsTakeTurns(t *testing.T) {
	var order string
	contestant := func(name string) Contestant {
		return Contestant{Name: name, Run: func() (int, error) { order += name; return 1, nil }}
	}
	r := newRun("b|c")
	require.NoError(t, r.Compare(Comparison{
		Row: "row", Repeats: 3, Ours: contestant("a"),
		Peers: []Contestant{contestant("b"), contestant("c"), contestant("d")},
	}))
	assert.Equal(t, "abcbcacab", order)
	assert.Len(t, r.results, 2)
}

func TestLines(t *testing.T) {
	r := newRun("")
	r.Record(Figures{Row: "rate", Unit: "rows/s", Ours: 12_345_678, Peer: "p", Theirs: 999_999, Target: 10})
	r.Record(Figures{Row: "time", Unit: "s", Ours: 0.002, Peer: "p", Theirs: 0.003, Target: 2, LowerIsBetter: true})
	r.AtMost("heap", "B", 600<<20, 512<<20)
	r.AtMost("allocations", "", 0, 0)
	for i, want := range []string{
		"| rate | 12.3 M rows/s | 12.3x p (1 M rows/s) | 10x p: met |",
		"| time | 2 ms | 1.5x p (3 ms) | 2x p: **missed** |",
		"| heap | 600 MiB |  | ≤ 512 MiB: **missed** |",
		"| allocations | 0 |  | ≤ 0: met |",
	} {
		assert.Equal(t, want, markdownRow(r.results[i]))
	}
}
