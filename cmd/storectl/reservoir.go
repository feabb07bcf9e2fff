package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

func (a *app) reservoirCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reservoir",
		Short: "Fill, merge, resize and copy reservoirs",
		Long: `A reservoir holds a uniform sample of a stream, or its newest samples, within a
fixed capacity. Read one with stat, get, export and sample.

Each change is all or nothing. On a store with checkpoints it changes what the run
resumes from, so it is refused unless --checkpoint applies it to the latest one.`,
		Example: `  storectl reservoir add run.db replay games.log --capacity 100000
  storectl export run.db replay`,
	}
	cmd.AddCommand(a.reservoirAddCommand(), a.reservoirMergeCommand(), a.reservoirResizeCommand(),
		a.reservoirImportCommand())
	return cmd
}

// changeReservoir runs change as an amendment, and reports the reservoir that it returns.
func (a *app) changeReservoir(open opener, args []string, m *amendment, change func(*store.Store) (r *rawReservoir, did string, err error)) error {
	var stats store.ReservoirStats
	var did string
	err := open(args[0], func(st *store.Store) error {
		return m.apply(st, func() (err error) {
			var r *rawReservoir
			r, did, err = change(st)
			if err == nil {
				stats = r.Stats()
			}
			return err
		})
	})
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printMerged(identity{args[1], store.KindReservoir}, stats, m)
	}
	return a.printf("%s reservoir %q: %s%s", did, args[1], spellReservoir(stats), m.suffix())
}

func choiceFlags(flags *pflag.FlagSet, o *store.ReservoirOptions) {
	flags.Uint64Var(&o.Seed, "seed", 0, "the `N` that decides which samples are kept and drawn")
	flags.Uint64Var(&o.Stream, "stream", 0, "an id `N` that tells apart workers with one seed, so that they can be merged")
}

func (a *app) reservoirAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add STORE NAME [FILE...]",
		Short: "Offer each line of some files to a reservoir",
		Long: `Offer each line of the files, or of standard input, as a sample. Blank lines are
skipped, and files may be compressed with gzip, zstd or bzip2.

A new reservoir needs --capacity. An existing one goes on with the options that
it has, and ends up as if it had been given all the lines at once.`,
		Example: `  storectl reservoir add run.db replay games.log --capacity 100000 --seed 7
  grep ERROR app.log | storectl reservoir add logs.db errors --capacity 500 --policy newest`,
	}
	var options store.ReservoirOptions
	input := ingest.Options{Format: ingest.Lines, Stdin: a.stdin}
	flags := cmd.Flags()
	flags.IntVar(&options.Capacity, "capacity", 0, "hold at most `N` samples")
	choiceFlags(flags, &options)
	flags.StringVar((*string)(&options.Policy), "policy", string(store.Uniform), "the `POLICY` once it is full: uniform or newest")
	flags.StringVar(&input.Encoding, "encoding", "", "the files' character `SET` if not UTF-8, such as windows-1252, or bytes to take them as they are")
	change := amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.changeReservoir(createStore, args, change, func(st *store.Store) (*rawReservoir, string, error) {
			r, err := openForLines(st, args[1], options, flags)
			if err != nil {
				return nil, "", err
			}
			before := r.Seen()
			err = a.addLines(r, inputFiles(args[2:]), input)
			return r, "Offered " + counted(r.Seen()-before, "line") + " to", err
		})
	}
	return cmd
}

// inputFiles returns the files to read, which are standard input if none is given.
func inputFiles(files []string) []string {
	if len(files) > 0 {
		return files
	}
	return []string{"-"}
}

// openForLines opens or creates a reservoir of bytes. Of an existing one it checks only the options that were given.
func openForLines(st *store.Store, name string, o store.ReservoirOptions, given *pflag.FlagSet) (*rawReservoir, error) {
	if given.Changed("capacity") && o.Capacity < 1 {
		return nil, usagef("--capacity must be 1 or more")
	}
	saved, err := st.ReservoirStats(name)
	switch {
	case errors.Is(err, store.ErrNotFound) && o.Capacity == 0:
		return nil, usagef("reservoir %q is new, and needs --capacity", name)
	case errors.Is(err, store.ErrNotFound):
		return store.OpenReservoir(st, name, codec.Bytes{}, o)
	case err != nil:
		return nil, err
	case saved.Codec != codec.Bytes{}.Name():
		return nil, usagef("reservoir %q holds %s samples, so lines of text cannot be added to it", name, saved.Codec)
	case o.Capacity != 0 && o.Capacity != saved.Capacity:
		return nil, usagef("reservoir %q has capacity %d, not %d; leave out --capacity, or run 'storectl reservoir resize'", name, saved.Capacity, o.Capacity)
	}
	o.Capacity = saved.Capacity
	if !given.Changed("seed") {
		o.Seed = saved.Seed
	}
	if !given.Changed("stream") {
		o.Stream = saved.Stream
	}
	if !given.Changed("policy") {
		o.Policy = saved.Policy
	}
	return store.OpenReservoir(st, name, codec.Bytes{}, o)
}

func (a *app) addLines(r *rawReservoir, files []string, input ingest.Options) error {
	p := a.startProgress("reading", byteSize)
	defer p.stop()
	input.Progress = p.set
	return ingest.Read(a.ctx, files, &input, func(seq store.Sequence) error { return r.Add(seq.Data) })
}

func (a *app) reservoirResizeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resize STORE NAME --capacity N",
		Short: "Change a reservoir's capacity",
		Long: `Change the capacity. Shrinking keeps a uniform sample of the stream, or its newest
samples. Growing is refused once a sample has been dropped: it would bias the result.`,
		Example: `  storectl reservoir resize run.db replay --capacity 50000`,
	}
	capacity := cmd.Flags().Int("capacity", 0, "hold at most `N` samples")
	_ = cmd.MarkFlagRequired("capacity") // the flag exists
	change := amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.changeReservoir(writeStore, args, change, func(st *store.Store) (*rawReservoir, string, error) {
			r, err := openReservoir(st, args[1], "")
			if err != nil {
				return nil, "", err
			}
			defer a.startProgress("resizing", nil).stop()
			return r, "Resized", r.Resize(a.ctx, *capacity)
		})
	}
	return cmd
}

func openReservoir(st *store.Store, name, at string) (*rawReservoir, error) {
	o, err := findKind(st, store.KindReservoir, name, at)
	if err != nil {
		return nil, err
	}
	return o.openReservoir()
}
