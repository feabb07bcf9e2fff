package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

func (a *app) arrayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "array",
		Short: "Make compressed arrays of integers or bins, and count their values",
		Long:  `"stat", "get" and "export" work on arrays too.`,
	}
	cmd.AddCommand(a.arrayImportCommand(), a.arrayHistCommand())
	return cmd
}

func (a *app) arrayImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import STORE NAME FILE",
		Short: "Make an array from numbers in text, a .npy file or a table's column",
		Long: `Read numbers separated by commas or white space, all values of a .npy file, or a
column of CSV, TSV, JSON Lines, Parquet or Arrow. The store is created if it is
missing. An import is all or nothing.

The numbers must be integers, unless --bins or --edges-of is given. Then each is
stored as the number of its bin, and missing values get one more bin, the last.`,
		Example: `  storectl array import data.db tokens tokens.npy
  storectl array import data.db age train.csv --column age --bins 255
  storectl array import data.db test-age test.csv --column age --edges-of age`,
	}
	var options ingest.ArrayOptions
	var text ingest.Options
	flags := cmd.Flags()
	flags.StringVar(&options.Column, "column", "", "the `FIELD` of a table or of JSON records that holds the numbers")
	bins := flags.Int("bins", 0, "store each number's bin, of at most `N` that hold about equal counts")
	edgesOf := flags.String("edges-of", "", "store each number's bin, by the edges of this `ARRAY`")
	form := flags.String("form", "", "use one `FORM` throughout: "+strings.Join(formNames(), ", ")+" (default: the smallest, block by block)")
	flags.StringVar((*string)(&options.Format), "format", "", "the `FORMAT`: lines, npy, csv, tsv, jsonl, parquet or arrow (default: by name and contents)")
	parseTextFlags := textFlags(cmd, &text)
	cmd.MarkFlagsMutuallyExclusive("bins", "edges-of", "form")
	_ = cmd.RegisterFlagCompletionFunc("form", cobra.FixedCompletions(formNames(), cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if flags.Changed("bins") {
			if *bins < 1 || *bins > intarray.MaxBins {
				return usagef("--bins must be from 1 to %d", intarray.MaxBins)
			}
			options.Bins = &store.BinOptions{MaxBins: *bins}
		}
		if options.Form, err = parseForm(*form); err != nil {
			return err
		}
		if err := parseTextFlags(); err != nil {
			return err
		}
		options.Encoding, options.Separator, options.NoQuotes = text.Encoding, text.Separator, text.NoQuotes
		options.HeaderLine, options.NoHeader, options.Columns = text.HeaderLine, text.NoHeader, text.Columns
		return a.importArray(args[0], args[1], args[2], *edgesOf, options)
	}
	return cmd
}

func formNames() (names []string) {
	for form := intarray.Dense; form < intarray.Mixed; form++ {
		names = append(names, form.String())
	}
	return names
}

func parseForm(arg string) (intarray.Form, error) {
	for form := intarray.Auto; form < intarray.Mixed; form++ {
		if form.String() == cmp.Or(arg, "auto") {
			return form, nil
		}
	}
	return 0, usagef("unknown --form %q; the forms are %s", arg, strings.Join(formNames(), ", "))
}

func (a *app) importArray(path, name, file, edgesOf string, options ingest.ArrayOptions) error {
	bar := a.startProgress("import", byteSize)
	options.Stdin, options.Progress = a.stdin, bar.set
	var result ingest.Result
	var made description
	o := object{name: name, kind: store.KindArray}
	err := createStore(path, func(st *store.Store) (err error) {
		if edgesOf != "" {
			if options.Bins, err = binsOf(st, edgesOf); err != nil {
				return err
			}
		}
		if result, err = ingest.ImportArray(a.ctx, st, name, file, &options); err != nil {
			return err
		}
		o.store = st
		made, err = describeArray(o)
		return err
	})
	bar.stop()
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		a.notef("%s", note)
	}
	return a.result(struct {
		identity
		arrayStats
	}{o.identity(), made.stats.(arrayStats)}, "Imported %q: %s", name, made.summary)
}

func binsOf(st *store.Store, name string) (*store.BinOptions, error) {
	array, err := st.Array(name)
	if err != nil {
		return nil, err
	}
	if array.Edges() == nil {
		return nil, usagef("array %q is not binned, so it has no edges", name)
	}
	return &store.BinOptions{MaxBins: array.Stats().MaxBins, Edges: array.Edges()}, nil
}
