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

func markdown(results []result) string {
	var table strings.Builder
	table.WriteString("| Row | samplestore | Peer | Peer's figure | Ratio | Target | Result |\n|---|--:|---|--:|--:|--:|---|\n")
	for _, line := range results {
		table.WriteString(line.markdown() + "\n")
	}
	return table.String()
}

func (l result) markdown() string {
	var theirs, ratio, target string
	if l.Peer != "" {
		theirs = quantity(l.Theirs, l.Unit)
	}
	if l.Ratio != 0 {
		ratio = quantity(l.Ratio, "x")
	}
	switch {
	case l.Limit != nil:
		target = "≤ " + quantity(*l.Limit, l.Unit)
	case l.Target != 0:
		target = quantity(l.Target, "x")
	}
	return "| " + strings.Join([]string{l.Row, quantity(l.Ours, l.Unit), l.Peer, theirs, ratio, target, l.Verdict}, " | ") + " |"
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
