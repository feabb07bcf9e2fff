package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/cpuid/v2"
)

type report struct {
	Machine string   `json:"machine"`
	Scale   float64  `json:"scale"`
	Results []result `json:"results"`
}

type result struct {
	Figures
	Suite   string   `json:"suite"`
	Ratio   float64  `json:"ratio,omitempty"`
	Limit   *float64 `json:"limit,omitempty"`
	Verdict string   `json:"verdict,omitempty"`
}

func newReport(scale float64) *report {
	return &report{Scale: scale, Machine: fmt.Sprintf("%s, %d cores, %s/%s, %s",
		cpuid.CPU.BrandName, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())}
}

func (rep *report) save(path string) error {
	text, err := json.MarshalIndent(rep, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}

// markdown gives each row one line, with all its peers.
func markdown(results []result) string {
	var order []string
	rows := map[string][]result{}
	for _, l := range results {
		if rows[l.Row] == nil {
			order = append(order, l.Row)
		}
		rows[l.Row] = append(rows[l.Row], l)
	}
	table := "| Row | samplestore | Ratio to each peer | Target |\n|---|--:|---|---|\n"
	for _, row := range order {
		table += markdownRow(rows[row]...) + "\n"
	}
	return table
}

func markdownRow(lines ...result) string {
	var ratios, targets []string
	for _, l := range lines {
		if l.Peer != "" {
			ratios = append(ratios, fmt.Sprintf("%s %s (%s)", quantity(l.Ratio, "x"), l.Peer, quantity(l.Theirs, l.Unit)))
		}
		switch {
		case l.Limit != nil:
			targets = append(targets, fmt.Sprintf("≤ %s: %s", quantity(*l.Limit, l.Unit), l.Verdict))
		case l.Target != 0:
			targets = append(targets, fmt.Sprintf("%s %s: %s", quantity(l.Target, "x"), l.Peer, l.Verdict))
		}
	}
	cells := []string{lines[0].Row, quantity(lines[0].Ours, lines[0].Unit), strings.Join(ratios, "<br>"), strings.Join(targets, "<br>")}
	return strings.ReplaceAll("| "+strings.Join(cells, " | ")+" |", ": missed", ": **missed**")
}

// quantity writes a figure to three digits, with an SI prefix for rates and
// times and a binary one for bytes.
func quantity(value float64, unit string) string {
	if unit == "B" {
		return humanize.IBytesN(uint64(value), 3)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	scaled, prefix := humanize.ComputeSI(rounded)
	switch {
	case unit == "x":
		return humanize.Ftoa(rounded) + unit
	case unit == "s" || unit == "B/s":
		return humanize.Ftoa(scaled) + " " + prefix + unit
	case strings.HasSuffix(unit, "/s") && rounded >= 1000:
		return humanize.Ftoa(scaled) + " " + prefix + " " + unit
	default:
		return strings.TrimSpace(humanize.Commaf(rounded) + " " + unit)
	}
}
