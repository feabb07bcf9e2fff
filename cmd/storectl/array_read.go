package main

import (
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

type arrayStats struct {
	store.ArrayStats
	Edges []edge `json:"edges,omitempty"`
}

// An edge is a bin's bound. In JSON, which has no infinity, an infinite one is null.
type edge float64

func (e edge) String() string { return strconv.FormatFloat(float64(e), 'g', 15, 64) }

func (e edge) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(e), 0) {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(e), 'g', -1, 64), nil
}

func describeArray(o object) (description, error) {
	array, err := o.store.Array(o.name)
	if err != nil {
		return description{}, err
	}
	s := arrayStats{ArrayStats: array.Stats()}
	d := description{
		summary: counted(s.Length, "value"),
		facts:   [][]string{{"length", number(s.Length)}, {"stored", byteSize(s.StoredBytes)}},
	}
	if s.Length > 0 {
		d.facts[1][1] += fmt.Sprintf(", %.3g bits a value", 8*float64(s.StoredBytes)/float64(s.Length))
		d.facts = append(d.facts, []string{"form", s.Form}, []string{"values", fmt.Sprint(s.Min, " to ", s.Max)})
	}
	if s.Bins > 0 {
		d.summary += " in " + counted(s.Bins, "bin")
		d.facts = append(d.facts, []string{"bins", fmt.Sprintf("%d of at most %d, and bin %[1]d for missing values", s.Bins, s.MaxBins)})
	}
	for _, e := range array.Edges() {
		s.Edges = append(s.Edges, edge(e))
	}
	d.stats, d.summary = s, d.summary+", "+byteSize(s.StoredBytes)
	return d, nil
}

func (a *app) getValues(o object, args []string, flags getFlags) error {
	if flags.raw {
		return o.cannot("--raw")
	}
	array, err := o.store.Array(o.name)
	rows := make([]int, len(args))
	for i := 0; err == nil && i < len(args); i++ {
		rows[i], err = parseIndex("index", args[i])
	}
	switch {
	case err != nil:
		return err
	case array.Signed():
		return printValues[int64](a, array, rows)
	}
	return printValues[uint64](a, array, rows)
}

func printValues[T int64 | uint64](a *app, array *store.Array, rows []int) error {
	values, err := store.GatherArray[T](nil, array, rows)
	for i := 0; err == nil && i < len(values); i++ {
		err = a.result(map[string]any{"index": rows[i], "value": values[i]}, "%d", values[i])
	}
	return err
}

func (a *app) exportArray(o object, flags exportFlags) error {
	array, err := o.store.Array(o.name)
	if err != nil {
		return err
	}
	format := ingest.Format(flags.format)
	if a.json && format == "" {
		format = ingest.JSONL
	}
	switch {
	case a.json && format != ingest.JSONL:
		return usagef("give --json or --format %s, not both", format)
	case format == ingest.NPY && a.out.isTerminal():
		return usagef("npy is binary; give --output FILE, or redirect the output")
	}
	return ingest.ExportArray(a.ctx, a.out, array, format)
}

func (a *app) arrayHistCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hist STORE NAME",
		Short: "Count the rows that have each value or bin",
		Long: `Print a line for each value that the array holds, in ascending order. A bin holds
the numbers above the edge before it, up to and including its own.`,
		Example: `  storectl array hist data.db age
  storectl array hist data.db age --target label`,
	}
	flags := cmd.Flags()
	target := flags.String("target", "", "also add up this `ARRAY` over each line's rows")
	weight := flags.String("weight", "", "and this `ARRAY`")
	bins := flags.Int("bins", 0, "refuse the array unless it was imported with --bins `N`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return readStore(args[0], func(st *store.Store) error {
			array, err := st.Array(args[1])
			if flags.Changed("bins") {
				array, err = st.BinnedArray(args[1], *bins)
			}
			var options summands
			if err == nil {
				options.targets, err = summand(st, *target)
			}
			if err == nil {
				options.weights, err = summand(st, *weight)
			}
			switch {
			case err != nil:
				return err
			case array.Signed():
				return printHistogram[int64](a, array, options)
			}
			return printHistogram[uint64](a, array, options)
		})
	}
	return cmd
}

// summand opens the array of --target or --weight, if one is named.
func summand(st *store.Store, name string) (*store.Array, error) {
	if name == "" {
		return nil, nil
	}
	array, err := st.Array(name)
	if err == nil && array.Edges() != nil {
		return nil, usagef("array %q holds bin numbers, whose sum means nothing; import it without --bins", name)
	}
	return array, err
}
