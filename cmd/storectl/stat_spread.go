package main

import (
	"fmt"

	"github.com/samplestore/samplestore/cmd/storectl/internal/profile"
)

// A spread is what stat shows of a dataset's profile.
type spread struct {
	Largest    []profile.ClassSize  `json:"largest_classes"`
	Unlabelled int                  `json:"unlabelled"`
	ClassSizes profile.Distribution `json:"class_sizes"`
	Samples    profile.Distribution `json:"sample_counts"`
	Bytes      profile.Distribution `json:"sizes"`
	smaller    []profile.ClassSize
}

// measureSpread names this many of the classes, or for 0 what fits a screen.
func (a *app) measureSpread(o object, classes int) (*spread, error) {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return nil, err
	}
	p, err := profile.Of(a.ctx, ds)
	if classes == 0 && len(p.Classes) > 30 {
		classes = 10
	} else if classes == 0 || classes > len(p.Classes) {
		classes = len(p.Classes)
	}
	return &spread{p.Classes[:classes], p.Unlabelled, p.ClassSizes, p.Samples, p.Bytes, p.Classes[classes:]}, err
}

func (a *app) drawSpread(s *spread) (err error) {
	if len(s.Largest) > 0 {
		err = a.drawClasses(s)
	}
	if len(s.smaller) > 0 {
		err = a.drawDistribution("Classes by their sequences", s.ClassSizes)
	}
	if s.Samples.Max > 1 {
		err = a.drawDistribution("Sequences by their samples", s.Samples)
	}
	if len(s.Bytes.Bins) > 0 {
		err = a.drawDistribution("Sequences by their bytes", s.Bytes)
	}
	return err
}

func (a *app) drawClasses(s *spread) error {
	var bars []bar
	for _, class := range s.Largest {
		bars = append(bars, bar{class.Label, class.Sequences})
	}
	err := a.drawBars("Sequences by class", bars)
	if len(s.smaller) > 0 {
		sequences := 0
		for _, class := range s.smaller {
			sequences += class.Sequences
		}
		err = a.printf("  and %s in %s (see --classes)", number(sequences), counted(len(s.smaller), "more class"))
	}
	if s.Unlabelled > 0 {
		err = a.printf("  and %s with no label", number(s.Unlabelled))
	}
	return err
}

func (a *app) drawDistribution(title string, d profile.Distribution) error {
	if d.Min == d.Max {
		return a.printf("\n%s: all have %s", title, number(d.Min))
	}
	var bars []bar
	for _, bin := range d.Bins {
		label := number(bin.From)
		if bin.To > bin.From {
			label += "-" + number(bin.To)
		}
		bars = append(bars, bar{label, bin.Count})
	}
	return a.drawBars(fmt.Sprintf("%s: median %s, 99%% within %s", title, number(d.Median), number(d.P99)), bars)
}
