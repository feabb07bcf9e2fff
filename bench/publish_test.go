package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const emptyPage = "Title\n<!-- begin chart -->\n<!-- end chart -->\n<!-- begin machine -->\n<!-- end machine -->\n" +
	"<!-- begin datasets -->\nstale\n<!-- end datasets -->\n<!-- begin arrays -->\nkept\n<!-- end arrays -->\n"

// resultFile saves a run of the first headline, with these ratios to peers.
func resultFile(t *testing.T, machine, suite string, scale float64, ratios map[string]float64) string {
	r := newRun("")
	r.suite = suite
	for peer, ratio := range ratios {
		r.Record(Figures{Row: headlines[0].row, Unit: "records/s", Ours: ratio, Peer: peer, Theirs: 1})
	}
	path := filepath.Join(t.TempDir(), "results.json")
	require.NoError(t, (&report{Machine: machine, Scale: scale, Results: r.results}).save(path))
	return path
}

func TestPublish(t *testing.T) {
	dir := t.TempDir()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(text)
	}
	page := filepath.Join(dir, "page.md")
	require.NoError(t, os.WriteFile(page, []byte(emptyPage), 0o644))
	first := resultFile(t, "m1", "datasets", 1, map[string]float64{"LMDB": 21, "<a> & $1": 33, "flat file": 0.1})
	second := resultFile(t, "m1", "datasets", 1, map[string]float64{"<a> & $1": 0.4})
	small := resultFile(t, "m1", "datasets", 0.1, map[string]float64{"LMDB": 0.2})

	require.ErrorContains(t, publish(page, []string{first, resultFile(t, "m2", "datasets", 1, map[string]float64{"p": 1})}), "m2")
	require.ErrorContains(t, publish(page, []string{first, resultFile(t, "m1", "new", 1, map[string]float64{"p": 1})}), "begin new")
	require.Equal(t, emptyPage, read("page.md"))

	require.NoError(t, publish(page, []string{first, second, small}))
	published := read("page.md")
	for _, want := range []string{"(page.svg)", "m1", "21x", "0.4x <a> & $1 (1 records/s)", "(at scale 0.1)", "kept"} {
		assert.Contains(t, published, want)
	}
	assert.NotRegexp(t, "stale|33x", published)

	var chart struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(read("page.svg")), &chart))
	assert.Equal(t, []string{headlines[0].label, "0.4x", "<a> & $1"}, chart.Texts[len(chart.Texts)-3:])

	require.NoError(t, publish(page, []string{first, second, small}))
	assert.Equal(t, published, read("page.md"))
}

func TestThePageHasATableForEachSuite(t *testing.T) {
	page, err := os.ReadFile("../docs/benchmarks.md")
	require.NoError(t, err)
	for name := range suites {
		assert.Regexp(t, "(?s)<!-- begin "+name+" -->.*<!-- end "+name+" -->", string(page))
	}
}
