package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/migrations"
	"github.com/samplestore/samplestore/store"
)

func (a *app) statCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat STORE [NAME]",
		Short: "Describe a store, a checkpoint or one object",
		Long: `Describe the whole store, or with --at one of its checkpoints, or the object
NAME. For a dataset it draws how the sequences are spread over classes and
lengths, from the indexes alone.`,
		Example: `  storectl stat data.db
  storectl stat data.db train --classes 5
  storectl stat run.db replay --at 12 --json`,
	}
	var at string
	atFlag(cmd, &at)
	classes := cmd.Flags().Int("classes", 20, "show the `N` largest classes of a dataset")
	kind := loaderFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *classes < 0 {
			return usagef("--classes cannot be negative")
		}
		return readStore(args[0], func(st *store.Store) error {
			switch {
			case len(args) == 1 && at == "":
				return a.statStore(st)
			case len(args) == 1:
				return a.statCheckpoint(st, at)
			}
			o, err := findKind(st, kind(), args[1], at)
			if err != nil {
				return err
			}
			return a.statObject(o, *classes)
		})
	}
	return cmd
}

func (a *app) statStore(st *store.Store) error {
	info, err := os.Stat(st.Path())
	if err != nil {
		return err
	}
	count := map[store.Kind]int{}
	for _, o := range st.List() {
		count[o.Kind]++
	}
	checkpoints := len(st.Checkpoints())
	newest, _ := st.FindCheckpoint(latest) // nil if there is none
	if a.json {
		return errors.Join(st.RunStateErr(), a.printJSON(map[string]any{
			"kind": "store", "path": st.Path(), "format": migrations.Current, "file_bytes": info.Size(),
			"datasets": count[store.KindDataset], "arrays": count[store.KindArray],
			"reservoirs": count[store.KindReservoir], "loaders": count[store.KindLoader],
			"checkpoints": checkpoints, "latest": newest,
		}))
	}
	history := number(checkpoints)
	if newest != nil {
		history += fmt.Sprintf("; the run resumes from %s, of %s", spellCheckpoint(newest), spellTime(newest))
	}
	return a.overview(st, "", [][]string{
		{"store", st.Path()},
		{"file", byteSize(int(info.Size()))},
		{"format", number(migrations.Current)},
		{"checkpoints", history},
	})
}

func (a *app) statCheckpoint(st *store.Store, at string) error {
	cp, err := st.FindCheckpoint(at)
	if err != nil {
		return err
	}
	if a.json {
		return a.printCheckpointJSON(st, cp)
	}
	facts := [][]string{{"checkpoint", fmt.Sprint(cp.ID)}, {"step", number(cp.Step)}, {"time", spellTime(cp)}}
	if cp.Name != "" {
		facts = append(facts, []string{"name", cp.Name})
	}
	if note := checkpointNote(st, cp); note != "" {
		facts = append(facts, []string{"note", note})
	}
	return a.overview(st, at, facts)
}

func (a *app) overview(st *store.Store, at string, facts [][]string) error {
	if err := a.table(append(facts, nil)); err != nil {
		return err
	}
	return a.list(st, at)
}

func (a *app) statObject(o object, classes int) error {
	d, err := o.can().describe(o)
	if err != nil {
		return err
	}
	var spread *spread
	if o.kind == store.KindDataset {
		if spread, err = a.measureSpread(o, classes); err != nil {
			return err
		}
	}
	if a.json {
		return a.printMerged(o.identity(), d.stats, spread)
	}
	facts := [][]string{{string(o.kind), o.name}}
	if o.at != nil {
		facts = append(facts, []string{"at", spellCheckpoint(o.at)})
	}
	if err := a.table(append(facts, d.facts...)); err != nil || spread == nil {
		return err
	}
	return a.drawSpread(spread)
}

// A spread is what stat shows of a dataset's profile.
type spread struct {
	Largest    []store.ClassSize `json:"largest_classes"`
	Unlabelled int               `json:"unlabelled"`
	Samples    store.Lengths     `json:"sample_counts"`
	Bytes      store.Lengths     `json:"sizes"`
	classes    []store.ClassSize // all of them
}

func (a *app) measureSpread(o object, classes int) (*spread, error) {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return nil, err
	}
	p, err := ds.Profile(a.ctx)
	return &spread{p.Classes[:min(classes, len(p.Classes))], p.Unlabelled, p.Samples, p.Bytes, p.Classes}, err
}

func (a *app) drawSpread(s *spread) error {
	return errors.Join(a.drawClasses(s), a.drawLengths("Samples", s.Samples, s.Samples.Max > 1), a.drawLengths("Bytes", s.Bytes, len(s.Bytes.Bins) > 0))
}

func (a *app) drawClasses(s *spread) error {
	n := len(s.classes)
	if n == 0 {
		return nil
	}
	var bars []bar
	for _, class := range s.Largest {
		bars = append(bars, bar{class.Label, class.Sequences})
	}
	title := fmt.Sprintf("Sequences in a class: least %s, median %s, most %s",
		number(s.classes[n-1].Sequences), number(s.classes[n/2].Sequences), number(s.classes[0].Sequences))
	err := a.drawBars(title, bars)
	if rest := s.classes[len(s.Largest):]; len(rest) > 0 && len(bars) > 0 {
		sequences := 0
		for _, class := range rest {
			sequences += class.Sequences
		}
		err = a.printf("  and %s with %s (see --classes)", counted(len(rest), "more class"), counted(sequences, "sequence"))
	}
	if s.Unlabelled > 0 {
		err = a.printf("  and %s with no label", counted(s.Unlabelled, "sequence"))
	}
	return err
}

func (a *app) drawLengths(unit string, l store.Lengths, telling bool) error {
	switch {
	case !telling:
		return nil
	case l.Min == l.Max:
		return a.printf("\n%s in a sequence: always %s", unit, number(l.Min))
	}
	var bars []bar
	for _, bin := range l.Bins {
		label := number(bin.From)
		if bin.To > bin.From {
			label += "-" + number(bin.To)
		}
		bars = append(bars, bar{label, bin.Sequences})
	}
	return a.drawBars(fmt.Sprintf("%s in a sequence: least %s, median %s, 99%% within %s, most %s",
		unit, number(l.Min), number(l.Median), number(l.P99), number(l.Max)), bars)
}
