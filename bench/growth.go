package main

import (
	"cmp"
	"fmt"
	"runtime"
	"time"
)

// A Growth is a job that is timed against itself at ten times the size.
type Growth struct {
	Row string
	// Size is the larger of the two, before -scale.
	Size int
	// Fixed says that the job's work does not depend on the size, as one lookup's does not.
	Fixed bool
	// Repeats is 3 if 0.
	Repeats int
	// Time sets the job up at a size, runs it, and returns how long the run took.
	Time func(size int) (time.Duration, error)
}

// Growth adds a line with the job's time at both sizes. The ratio is of the time for each unit of
// size, or for a fixed job of the whole time, so 1 means that it grows just as its work does.
func (r *Run) Growth(g Growth) error {
	if !r.Wants(g.Row) {
		return nil
	}
	small := r.Scaled(g.Size / 10)
	sizes := [2]int{small, 10 * small}
	var seconds [2][]float64
	for repeat := range cmp.Or(r.settings.repeats, g.Repeats, 3) {
		for turn := range sizes {
			i := (turn + repeat) % len(sizes)
			runtime.GC()
			took, err := g.Time(sizes[i])
			if err != nil {
				return fmt.Errorf("%s: size %d: %w", g.Row, sizes[i], err)
			}
			seconds[i] = append(seconds[i], took.Seconds())
		}
	}
	line := Figures{Row: g.Row, Unit: "s", LowerIsBetter: true, Ours: median(seconds[1])}
	r.Record(line.againstTenth(median(seconds[0]), g.Fixed))
	return nil
}

// againstTenth sets a figure against the same at a tenth of the size: as it is if it should stay fixed, and else ten times.
func (f Figures) againstTenth(tenth float64, fixed bool) Figures {
	f.Peer, f.Theirs = "itself at a tenth, ten times", 10*tenth
	if fixed {
		f.Peer, f.Theirs = "itself at a tenth", tenth
	}
	return f
}

// timeOf returns how long f takes.
func timeOf(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}
