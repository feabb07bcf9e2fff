package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"log"
	"math"
	"regexp"
	"slices"
)

// A headline is a row of a suite that the chart shows, at full size.
type headline struct{ label, suite, row string }

var headlines = []headline{
	{"Shuffled epoch, 128 B", "datasets", "128 B: epoch, 1-thread"},
	{"Shuffled epoch, 4 KiB", "datasets", "4 KiB: epoch, 1-thread"},
	{"Cold epoch, 128 B", "datasets", "128 B: cold epoch, 1-thread"},
	{"Cold epoch, 4 KiB", "datasets", "4 KiB: cold epoch, 1-thread"},
	{"256 keys, 128 B", "datasets", "128 B, string keys: get, batched, 1-thread"},
	{"256 keys, 4 KiB", "datasets", "4 KiB, string keys: get, batched, 1-thread"},
	{"One key, 128 B", "datasets", "128 B, string keys: get, single, 1-thread"},
	{"One key, 4 KiB", "datasets", "4 KiB, string keys: get, single, 1-thread"},
	{"Write a dataset, 128 B", "datasets", "128 B, string keys: import"},
	{"Write a dataset, 4 KiB", "datasets", "4 KiB, string keys: import"},
	{"Import JSON Lines", "ingest", "import JSON Lines"},
	{"Import CSV", "ingest", "import CSV"},
	{"Replay batches, 128 B", "reservoirs", "128 B: random batches"},
	{"Checkpoint, 1% changed", "reservoirs", "128 B: checkpoint after 1% changed, median"},
	{"P-K indices", "samplers", "indices: pk, 1000 classes"},
	{"Decode 11-bit integers", "arrays", "decode, width 11"},
	{"Encode 11-bit integers", "arrays", "encode, width 11"},
	{"Python epoch, 128 B", "python", "shuffled epoch, 128 B"},
	{"Python epoch, 4 KiB", "python", "shuffled epoch, 4 KiB"},
	{"Python resume, 128 B", "python", "resume at 90%, 128 B"},
	{"Python checkpoint, 128 B", "python", "buffer checkpoint after 1% changed, 128 B"},
}

// yardsticks are the contestants that are not peers: the hardware's limits, and our own shuffle.
var yardsticks = regexp.MustCompile(`^(flat file|copy|shuffle)$|^numpy take`)

// A bar is a headline's ratio to the peer that does best at it.
type bar struct {
	label, peer string
	ratio       float64
}

func headlineBars(results []result) (bars []bar) {
	for _, h := range headlines {
		rivals := slices.DeleteFunc(slices.Clone(results), func(l result) bool {
			return l.Suite != h.suite || l.Row != h.row || l.Ratio == 0 || yardsticks.MatchString(l.Peer)
		})
		if len(rivals) == 0 {
			log.Printf("the chart leaves out %q: %s has no peer's result for %q", h.label, h.suite, h.row)
			continue
		}
		best := slices.MinFunc(rivals, func(a, b result) int { return cmp.Compare(a.Ratio, b.Ratio) })
		bars = append(bars, bar{h.label, best.Peer, best.Ratio})
	}
	return bars
}

const chartTitle = "samplestore's speed over the fastest peer's (log scale)"

// The chart has no background, so its colours are those that show on both white and black.
const (
	chartInk  = "#757d87"
	chartWin  = "#2f81d6"
	chartLoss = "#d2691e"

	chartWidth, chartTop, chartLine = 860, 44, 24
	plotLeft, plotRight             = 240, 570
	peerLeft                        = 640
)

// drawChart draws the headlines as bars from 1x, on a logarithmic scale.
func drawChart(results []result) ([]byte, error) {
	bars := headlineBars(results)
	if len(bars) == 0 {
		return nil, errors.New("the results have none of the chart's rows at full size")
	}
	low, high := 0.5, 10.0
	for _, b := range bars {
		low, high = min(low, b.ratio), max(high, b.ratio)
	}
	x := func(ratio float64) float64 {
		return plotLeft + (plotRight-plotLeft)*math.Log(ratio/low)/math.Log(high/low)
	}
	bottom := chartTop + chartLine*len(bars)

	var svg bytes.Buffer
	element := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	text := func(x float64, y int, anchor, weight, s string) {
		element(`<text x="%.1f" y="%d" text-anchor="%s" font-weight="%s">%s</text>`, x, y, anchor, weight, html.EscapeString(s))
	}
	element(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="14" fill="%s">`, chartWidth, bottom+30, chartInk)
	element(`<title>%s</title>`, html.EscapeString(chartTitle))
	text((plotLeft+plotRight)/2, 24, "middle", "bold", chartTitle)
	text(peerLeft, 24, "start", "bold", "Peer")
	for tick := math.Pow(10, math.Ceil(math.Log10(low))); tick <= high; tick *= 10 {
		element(`<path d="M%.1f %dV%d" stroke="%s" stroke-opacity="0.4"/>`, x(tick), chartTop-4, bottom+4, chartInk)
		text(x(tick), bottom+20, "middle", "normal", quantity(tick, "x"))
	}
	for i, b := range bars {
		top := chartTop + chartLine*i
		colour, labelAt, anchor := chartWin, x(b.ratio)+6, "start"
		if b.ratio < 1 {
			colour, labelAt, anchor = chartLoss, x(b.ratio)-6, "end"
		}
		text(8, top+17, "start", "normal", b.label)
		element(`<rect x="%.1f" y="%d" width="%.1f" height="16" fill="%s"/>`,
			min(x(1), x(b.ratio)), top+4, max(math.Abs(x(b.ratio)-x(1)), 1), colour)
		text(labelAt, top+17, anchor, "bold", quantity(b.ratio, "x"))
		text(peerLeft, top+17, "start", "normal", b.peer)
	}
	element(`</svg>`)
	return svg.Bytes(), nil
}
