package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

const defaultRepeats = 5

// Run is one suite's view of the harness.
type Run struct {
	// Dir is an empty scratch folder, removed when the suite returns.
	Dir string

	settings *settings
	suite    string
	results  []result
}

func (r *Run) execute() (err error) {
	if r.Dir, err = os.MkdirTemp(r.settings.dir, "samplestore-bench-"); err != nil {
		return err
	}
	return errors.Join(suites[r.suite](r), os.RemoveAll(r.Dir))
}

// Scaled returns a full size multiplied by -scale, and at least 1.
func (r *Run) Scaled(n int) int { return max(int(float64(n)*r.settings.scale), 1) }

// Wants reports whether -rows selects any of these rows. Ask before costly set-up.
func (r *Run) Wants(rows ...string) bool {
	return slices.ContainsFunc(rows, r.settings.rows.MatchString)
}

// WantsPeer reports whether -peers selects this peer.
func (r *Run) WantsPeer(name string) bool { return r.settings.peers.MatchString(name) }

// Contestant is one side of a comparison.
type Contestant struct {
	Name string
	// Target, for a peer, is the ratio to reach against it. 0 means none.
	Target float64
	// Once limits a slow contestant to one repeat.
	Once bool
	// Before and After, if set, run untimed around each repeat.
	Before, After func() error
	// Run is timed, and returns how many units of work it did. Contestants may
	// do different amounts.
	Run func() (work int, err error)

	fills int // its comparison's Fills
}

// Comparison is a row that is timed.
type Comparison struct {
	Row string
	// Unit names the work, as in "records"; the figures are then "records/s".
	// With no unit they are seconds for each unit of work.
	Unit    string
	Repeats int // 0 means 5
	Threads int // GOMAXPROCS for all contestants; 0 leaves it alone
	// Fills is about how many bytes a contestant brings into the page cache.
	Fills int
	Ours  Contestant
	Peers []Contestant
}

// Compare times the contestants in turns, and adds a line for each peer.
func (r *Run) Compare(c Comparison) error {
	if !r.Wants(c.Row) {
		return nil
	}
	if c.Threads > 0 {
		defer useThreads(c.Threads)()
	}
	c.Ours.Name = "samplestore"
	field := []Contestant{c.Ours}
	for _, peer := range c.Peers {
		if r.WantsPeer(peer.Name) {
			field = append(field, peer)
		}
	}
	rates := make([][]float64, len(field))
	for repeat := range cmp.Or(r.settings.repeats, c.Repeats, defaultRepeats) {
		for turn := range field {
			i := (turn + repeat) % len(field)
			if field[i].Once && repeat > 0 {
				continue
			}
			field[i].fills = c.Fills
			rate, err := field[i].rate()
			if err != nil {
				return fmt.Errorf("%s: %s: %w", c.Row, field[i].Name, err)
			}
			rates[i] = append(rates[i], rate)
		}
	}

	unit, figure := c.Unit+"/s", median
	if c.Unit == "" {
		unit, figure = "s", func(rates []float64) float64 { return 1 / median(rates) }
	}
	line := Figures{Row: c.Row, Unit: unit, Ours: figure(rates[0]), LowerIsBetter: c.Unit == ""}
	if len(field) == 1 {
		r.Record(line)
	}
	for i, peer := range field[1:] {
		line.Peer, line.Theirs, line.Target = peer.Name, figure(rates[i+1]), peer.Target
		r.Record(line)
	}
	return nil
}

// rate runs one repeat, and returns its work per second.
func (c Contestant) rate() (float64, error) {
	if c.Before != nil {
		if err := c.Before(); err != nil {
			return 0, err
		}
	}
	runtime.GC() // nobody pays for another's garbage
	if err := touchFreeMemory(2 * c.fills); err != nil {
		return 0, err
	}
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("timed", c.Name)))
	start := time.Now()
	work, err := c.Run()
	elapsed := time.Since(start)
	pprof.SetGoroutineLabels(context.Background())
	if err == nil && work <= 0 {
		err = errors.New("did no work")
	}
	if c.After != nil {
		err = errors.Join(err, c.After())
	}
	return float64(work) / elapsed.Seconds(), err
}

// Figures is a line that a suite measured itself, such as a size.
type Figures struct {
	Row           string  `json:"row"`
	Unit          string  `json:"unit"`
	Ours          float64 `json:"ours"`
	Peer          string  `json:"peer,omitempty"`
	Theirs        float64 `json:"theirs,omitempty"`
	LowerIsBetter bool    `json:"lower_is_better"`
	// Target is the ratio to reach against the peer. 0 means none.
	Target float64 `json:"target,omitempty"`
}

// Record adds a line of figures.
func (r *Run) Record(f Figures) {
	line := result{Figures: f}
	if f.Peer != "" {
		over, under := f.Ours, f.Theirs
		if f.LowerIsBetter {
			over, under = under, over
		}
		if under != 0 {
			line.Ratio = over / under
		}
		if f.Target != 0 {
			line.Verdict = verdict(over >= f.Target*under)
		}
	}
	r.add(line)
}

// AtMost adds a line whose target is a ceiling on our own figure.
func (r *Run) AtMost(row, unit string, ours, limit float64) {
	r.add(result{
		Figures: Figures{Row: row, Unit: unit, Ours: ours, LowerIsBetter: true},
		Limit:   &limit, Verdict: verdict(ours <= limit),
	})
}

func (r *Run) add(line result) {
	if !r.Wants(line.Row) {
		return
	}
	line.Suite = r.suite
	r.results = append(r.results, line)
	log.Print(markdownRow(line))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
