package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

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
	classes := cmd.Flags().Int("classes", 0, "show the `N` largest classes of a dataset (default: all of up to 30, or else 10)")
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
	objects, damage := st.List()
	for _, o := range objects {
		count[o.Kind]++
	}
	checkpoints := len(st.Checkpoints())
	newest, _ := st.FindCheckpoint(latest) // nil if there is none
	if a.json {
		return errors.Join(damage, a.printJSON(map[string]any{
			"kind": "store", "path": st.Path(), "format": st.Format(), "file_bytes": info.Size(),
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
		{"format", number(st.Format())},
		{"checkpoints", history},
	})
}

func (a *app) statCheckpoint(st *store.Store, at string) error {
	cp, err := st.FindCheckpoint(at)
	if err != nil {
		return err
	}
	if a.json {
		return a.printCheckpointJSON(cp, latestID(st))
	}
	facts := [][]string{{"checkpoint", fmt.Sprint(cp.ID)}, {"step", number(cp.Step)}, {"time", spellTime(cp)}}
	if cp.Name != "" {
		facts = append(facts, []string{"name", cp.Name})
	}
	if note := checkpointNote(cp, latestID(st)); note != "" {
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
