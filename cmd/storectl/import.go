package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
	_ "github.com/samplestore/samplestore/store/ingest/columnar" // Parquet and Arrow
)

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import STORE NAME FILE...",
		Short: "Make a dataset from files, or add to one",
		Long: `Read JSON Lines, plain lines, CSV, TSV, the CNTK Text Format, .npy, Parquet, Arrow,
WebDataset tar shards or a folder of class folders, plain or in gzip, zstd or
bzip2. The store is created if it is missing. An import is all or nothing.

A FIELD is a column, a path such as meta.tags.0 in a nested record, or the
extension of a file in a tar shard. In CTF it is a stream.`,
		Example: `  storectl import data.db train intents.jsonl --key id --label intent
  storectl import data.db val held-out.jsonl --label intent --classes-from train
  storectl import data.db reviews part-*.csv.gz --data text --label stars
  storectl import data.db tokens shard.parquet --data input_ids --dtype uint16
  storectl import data.db digits images.npy --labels labels.npy
  storectl import data.db corpus corpus.txt --in-place`,
	}
	var options ingest.Options
	flags := cmd.Flags()
	flags.StringVar(&options.Key, "key", "", "the `FIELD` that holds each record's unique key (default: its row number)")
	flags.StringVar(&options.Label, "label", "", "the `FIELD` that holds its class")
	flags.StringVar(&options.Data, "data", "", "store this `FIELD` alone (default: the whole record)")
	flags.StringVar(&options.Samples, "samples", "", "the `FIELD` that holds its sample count, or a list of that length; in CTF, the main stream")
	flags.StringVar(&options.DType, "dtype", "", "store the data, a list of numbers, as this `TYPE`, such as uint16 or float32")
	flags.StringArrayVar(&options.Keys, "keys", nil, "take the keys from a .npy or text `FILE` (may be repeated)")
	flags.StringArrayVar(&options.Labels, "labels", nil, "take the labels from a .npy or text `FILE` (may be repeated)")
	classesFrom := flags.String("classes-from", "", "number the labels as this `DATASET` of the store does, and refuse any other label")
	flags.StringVar((*string)(&options.Format), "format", "", "the `FORMAT`: jsonl, lines, csv, tsv, ctf, npy, parquet, arrow, tar or folder (default: by name and contents)")
	flags.BoolVar(&options.Append, "append", false, "add to an existing dataset")
	flags.BoolVar(&options.InPlace, "in-place", false, "store only an index, and read the data from the files (lines, jsonl, ctf, tar)")
	chunkSize := flags.String("chunk-size", "", "the most `BYTES` in a chunk, the unit of a window shuffle (default 32MiB)")
	parseTextFlags := textFlags(cmd, &options)
	flags.BoolVar(&options.SkipIDs, "skip-ids", false, "CTF: each line is a sequence, whatever its id")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(
		[]string{"jsonl", "lines", "csv", "tsv", "ctf", "npy", "parquet", "arrow", "tar", "folder"}, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if err := parseTextFlags(); err != nil {
			return err
		}
		if options.ChunkSize, err = parseChunkSize(*chunkSize); err != nil {
			return err
		}
		return a.importFiles(args[0], args[1], expandPatterns(args[2:]), *classesFrom, options)
	}
	return cmd
}

// textFlags gives a command the flags that say how to read text and CSV. Call the result before using options.
func textFlags(cmd *cobra.Command, options *ingest.Options) (parse func() error) {
	flags := cmd.Flags()
	flags.StringVar(&options.Encoding, "encoding", "", "the `CHARSET` of text, such as windows-1252, or bytes to leave it unchecked (default UTF-8)")
	separator := flags.String("separator", "", "CSV: the `CHARACTER` between fields, or tab (default: whichever of , ; | and tab fits)")
	flags.IntVar(&options.HeaderLine, "header-line", 0, "CSV: the `LINE` of the header (default: the first below any title)")
	flags.BoolVar(&options.NoHeader, "no-header", false, "CSV: there is no header, so name the columns 1, 2, ...")
	flags.StringSliceVar(&options.Columns, "columns", nil, "CSV: there is no header, so give the columns these `NAMES`")
	flags.BoolVar(&options.NoQuotes, "no-quotes", false, "CSV: quotes are ordinary characters")
	return func() (err error) {
		options.Separator, err = parseSeparator(*separator)
		return err
	}
}

func parseSeparator(arg string) (byte, error) {
	switch {
	case arg == "":
		return 0, nil
	case arg == "tab" || arg == `\t`:
		return '\t', nil
	case len(arg) != 1:
		return 0, usagef("--separator %q is not one ASCII character", arg)
	}
	return arg[0], nil
}

func parseChunkSize(arg string) (int, error) {
	if arg == "" {
		return 0, nil
	}
	size, err := humanize.ParseBytes(arg)
	if err != nil || size == 0 || size > math.MaxInt {
		return 0, usagef("--chunk-size %q is not a size such as 65536 or 8MiB", arg)
	}
	return int(size), nil
}

// expandPatterns does what a shell on Windows leaves undone.
func expandPatterns(args []string) (paths []string) {
	for _, arg := range args {
		matches, _ := filepath.Glob(arg)
		if _, err := os.Stat(arg); err == nil || len(matches) == 0 {
			matches = []string{arg}
		}
		paths = append(paths, matches...)
	}
	return paths
}

func (a *app) importFiles(path, name string, files []string, classesFrom string, options ingest.Options) error {
	open, verb := createStore, "Imported"
	if options.Append {
		open, verb = writeStore, "Appended"
	}
	bar := a.startProgress("import", byteSize)
	options.Stdin, options.Progress = a.stdin, bar.set
	var result ingest.Result
	var stats store.DatasetStats
	err := open(path, func(st *store.Store) (err error) {
		if classesFrom != "" {
			options.Classes, err = classesOf(st, classesFrom)
			if err != nil {
				return fmt.Errorf("--classes-from: %w", err)
			}
		}
		if result, err = ingest.Import(a.ctx, st, name, files, &options); err != nil {
			return err
		}
		ds, err := st.Dataset(name)
		if err == nil {
			stats = ds.Stats()
		}
		return err
	})
	bar.stop()
	if errors.Is(err, store.ErrExists) && !errors.Is(err, store.ErrInvalid) {
		return fmt.Errorf("%w; give another name, or --append to add to a dataset", err)
	} else if err != nil {
		return err
	}
	for _, note := range result.Notes {
		a.notef("%s", note)
	}
	totals := byteSize(stats.Bytes)
	if options.Append {
		totals = number(stats.Sequences) + " in all, " + totals
	}
	if stats.Classes > 0 {
		totals += ", " + counted(stats.Classes, "class")
	}
	if options.InPlace {
		totals += ", in place"
	}
	return a.result(struct {
		identity
		store.DatasetStats
		Format ingest.Format `json:"format"`
		Added  int           `json:"added"`
	}{object{name: name, kind: store.KindDataset}.identity(), stats, result.Format, result.Added},
		"%s %s from %s to %q (%s)", verb, counted(result.Added, "sequence"), result.Format, name, totals)
}

func classesOf(st *store.Store, name string) ([]string, error) {
	ds, err := st.Dataset(name)
	if err != nil {
		return nil, err
	}
	classes, err := ds.Classes()
	if err == nil && classes == nil {
		return nil, usagef("dataset %q has no labels", name)
	}
	return classes, err
}

func (a *app) relinkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "relink STORE NAME PATH...",
		Short: "Tell a dataset in place where its files have moved",
		Long: `Point a dataset that was imported with --in-place at its files' new place: the
folder that holds them, or the files themselves. Every record is checked, and
nothing changes unless all are right. A store and its files that move together
need no relinking.`,
		Example: `  storectl relink data.db corpus /mnt/fast/corpus.txt
  storectl relink data.db images /mnt/fast/shards`,
		RunE: func(_ *cobra.Command, args []string) error {
			var files []string
			err := writeStore(args[0], func(st *store.Store) error {
				if err := st.Relink(a.ctx, args[1], expandPatterns(args[2:])...); err != nil {
					return err
				}
				ds, err := st.Dataset(args[1])
				if err == nil {
					files = ds.Files()
				}
				return err
			})
			if err != nil {
				return err
			}
			return a.result(map[string]any{"name": args[1], "kind": store.KindDataset, "files": files},
				"Relinked %q to %s", args[1], counted(len(files), "file"))
		},
	}
}
