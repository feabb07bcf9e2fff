package main

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

type exportFlags struct {
	at, format, output string
	keys, labels       string // files
}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "export STORE NAME",
		Short: "Print all of a dataset, array or reservoir",
		Long: `Print a line for each record, as "get" does, or write a dataset in another format:

  jsonl   JSON records as they came, and CSV rows as objects; other data as with --json
  csv     a header and rows, with formulas made harmless to a spreadsheet
  npy     one array; --keys and --labels write the rest
  tar     a WebDataset shard

With --json each line has a sequence's key, label, sample count and data. Importing
that, or a tar export, gives the same dataset with no flags.

A reservoir's formats are lines, jsonl and stream: a checksummed binary copy with
its counts and options, for "storectl reservoir import".`,
		Example: `  storectl export data.db train > train.jsonl
  storectl export data.db train --output train.csv
  storectl export data.db digits --output images.npy --labels labels.npy
  storectl export run.db replay --at 12`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readObject(args[0], args[1], flags.at, func(o object) error { return a.export(o, flags) })
		},
	}
	cmd.Flags().StringVar(&flags.format, "format", "", "the `FORMAT`: lines, jsonl, csv, npy, tar or stream (default: by the name of --output, or lines)")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "write to this `FILE`, which appears only when it is whole")
	cmd.Flags().StringVar(&flags.keys, "keys", "", "also write a dataset's keys to this .npy `FILE`")
	cmd.Flags().StringVar(&flags.labels, "labels", "", "also write a dataset's labels to this .npy `FILE`")
	atFlag(cmd, &flags.at)
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"lines", "jsonl", "csv", "npy", "tar", "stream"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) export(o object, flags exportFlags) error {
	export := o.can().export
	switch {
	case export == nil:
		return o.cannot("export")
	case o.kind != store.KindDataset && flags.keys+flags.labels != "":
		return usagef("--keys and --labels are for datasets")
	case repeatsFile(flags.output, flags.keys, flags.labels):
		return usagef("--output, --keys and --labels each need a file of their own")
	case flags.output == "" || flags.output == "-":
		return export(a, o, flags)
	}
	named := strings.ToLower(strings.TrimPrefix(filepath.Ext(flags.output), "."))
	if slices.Contains([]string{"gz", "tgz", "zst", "parquet", "arrow", "tsv"}, named) && flags.format == "" {
		return usagef("export writes no .%s files; its formats are lines, jsonl, csv, npy and tar", named)
	}
	if flags.format == "" && slices.Contains([]string{"jsonl", "csv", "npy", "tar"}, named) {
		flags.format = named
	}
	return writeWhole(o, flags.output, func(file io.Writer) error {
		toFile := *a
		toFile.out = newOutput(a.ctx, file)
		if err := export(&toFile, o, flags); err != nil {
			return err
		}
		return toFile.out.Flush()
	})
}

// repeatsFile reports whether a file is named twice. An empty path names none.
func repeatsFile(paths ...string) bool {
	for i, path := range paths {
		same := func(other string) bool { return other != "" && filepath.Clean(other) == filepath.Clean(path) }
		if path != "" && slices.ContainsFunc(paths[:i], same) {
			return true
		}
	}
	return false
}

// writeWhole replaces the file at path only once write has succeeded, and never one that o is read from.
func writeWhole(o object, path string, write func(io.Writer) error) error {
	inputs := []string{o.store.Path()}
	if ds, err := o.store.Dataset(o.name); err == nil {
		inputs = append(inputs, ds.Files()...)
	}
	if old, err := os.Stat(path); err == nil {
		if !old.Mode().IsRegular() {
			return usagef("%s is not a regular file; redirect standard output instead", path)
		}
		for _, input := range inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(old, info) {
				return usagef("%s holds the data that is being exported; write to another file", path)
			}
		}
	}
	file, err := os.OpenFile(path+"."+rand.Text()[:8]+".part", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

func (a *app) exportDataset(o object, flags exportFlags) error {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return err
	}
	options := ingest.ExportOptions{Format: ingest.Format(flags.format), JSON: a.json}
	if (options.Format == ingest.NPY || options.Format == ingest.Tar) && a.out.isTerminal() {
		return usagef("%s is not text; give --output FILE, or redirect standard output", options.Format)
	}
	bar := a.startOutputProgress("export", number)
	options.Progress = bar.set
	// Each further file is open, and so not yet in its place, while the export runs.
	alsoTo := func(path string, w *io.Writer, export func() error) error {
		if path == "" {
			return export()
		}
		return writeWhole(o, path, func(file io.Writer) error { *w = file; return export() })
	}
	err = alsoTo(flags.keys, &options.Keys, func() error {
		return alsoTo(flags.labels, &options.Labels, func() error { return ingest.Export(a.ctx, a.out, ds, &options) })
	})
	bar.stop()
	if err != nil {
		return err
	}
	if options.Format == ingest.NPY && flags.labels == "" && ds.Stats().Classes > 0 {
		a.notef("The array has no labels; --labels FILE writes them.")
	}
	return nil
}

func (a *app) getSequences(o object, keys []string, flags getFlags) error {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return err
	}
	var batch store.Batch
	if err := ds.ReadKeys(&batch, keys); err != nil {
		return err
	}
	if flags.raw {
		_, err = a.out.Write(batch.Bytes())
		return err
	}
	schema := ds.Schema()
	var line []byte
	for i := 0; err == nil && i < batch.Len(); i++ {
		if a.json {
			line = ingest.AppendEnvelope(line[:0], schema, batch.Sequence(i))
		} else {
			line = ingest.AppendText(line[:0], schema, batch.Data(i))
		}
		_, err = a.out.Write(append(line, '\n'))
	}
	return err
}
