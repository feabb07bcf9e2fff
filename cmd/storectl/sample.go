package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/samplestore/samplestore/store"
)

// sampleFlags is the command line of sample.
type sampleFlags struct {
	set    *pflag.FlagSet
	stream *pflag.FlagSet // those that define the stream of batches
	spec   specFlags
	source sourceFlags

	steps, epochs, fromStep int
	options                 store.LoaderOptions
	cursor, at              string
	dataStores              []string
	// moreData are the data stores after the first, once they are open.
	moreData  []*store.Store
	amendment *amendment
}

func (a *app) sampleCommand() *cobra.Command {
	f := &sampleFlags{stream: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "sample STORE NAME",
		Short: "Print the batches that a loader would yield",
		Long: `Print the batches of a dataset in a sampler's order, exactly as a training
program with the same settings gets them. NAME may also be a saved loader, whose
own settings and position are then used and left as they are, or a reservoir.

It stops at the end of an epoch, unless --steps or --epochs says otherwise.
Each sequence is a line: the step, the key, its label if there are any, its dataset
in a mixture, and "padding" on a repeat that only fills the batch. With --json each
batch is a line.

A reservoir prints the step, the slot and the sample. Without --seed these are the
draws that training would get next.`,
		Example: `  storectl sample data.db train --batch 32 --seed 7 --steps 2
  storectl sample data.db train --p 8 --k 4 --rank 1 --world 2
  storectl sample data.db train --max-samples 4096 --group-by-length --split training
  storectl sample data.db web --mix web=3 --mix books=1 --order window --batch 64
  storectl sample data.db train --batch 32 --steps 1 --cursor mine   # the next batch each time
  storectl sample run.db main --from-step 1200 --steps 1             # what loader "main" gave at step 1200`,
		RunE: func(_ *cobra.Command, args []string) error { return a.sample(args[0], args[1], f) },
	}
	f.set, f.stream.SortFlags = cmd.Flags(), false
	f.spec.register(f.stream)
	f.source.register(f.stream)
	f.set.SortFlags = false
	f.set.IntVar(&f.steps, "steps", 0, "stop after `N` batches")
	f.set.IntVar(&f.epochs, "epochs", 0, "stop once the stream has had `N` epochs")
	f.set.IntVar(&f.fromStep, "from-step", 0, "start at step `N`, counted from 0 over all epochs; never moves a saved position")
	f.set.AddFlagSet(f.stream)
	f.set.IntVar(&f.options.Rank, "rank", 0, "print only the share of rank `R`, from 0")
	f.set.IntVar(&f.options.World, "world", 1, "share each batch among `W` ranks")
	f.set.StringVar(&f.cursor, "cursor", "", "continue from the position with this `NAME`, and save it")
	f.set.BoolVar(&f.options.Restart, "restart", false, "start the cursor again at step 0")
	f.amendment = amendmentFlag(cmd)
	atFlag(cmd, &f.at)
	f.set.StringArrayVar(&f.dataStores, "data-store", nil, "read the datasets from this `STORE`, if they are not beside the position; repeat it for a saved mixture of several")
	_ = cmd.RegisterFlagCompletionFunc("order", cobra.FixedCompletions(orderNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// given returns the flags of a set that are on the command line, other than those excepted.
func given(set *pflag.FlagSet, except ...string) (names []string) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains(except, flag.Name) {
			names = append(names, flag.Name)
		}
	})
	return names
}

// refuse says that flags do not apply to something, if there are any.
func refuse(flags []string, to string) error {
	if len(flags) == 0 {
		return nil
	}
	return usagef("--%s cannot be used with %s", strings.Join(flags, ", --"), to)
}

// saves reports whether the command moves a saved position.
func (f *sampleFlags) saves() bool {
	return f.cursor != "" && f.at == "" && !f.set.Changed("from-step")
}

func (f *sampleFlags) check() error {
	switch {
	case f.fromStep < 0:
		return usagef("--from-step cannot be negative")
	case f.set.Changed("steps") && f.steps < 1, f.set.Changed("epochs") && f.epochs < 1, f.options.World < 1:
		return usagef("--steps, --epochs and --world must be at least 1")
	case (f.options.Restart || f.amendment.allowed) && !f.saves():
		return usagef("--restart and --checkpoint change a saved position: they need --cursor, without --from-step or --at")
	}
	return nil
}

func (a *app) sample(path, name string, f *sampleFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	if f.steps > 0 && f.steps <= fewSteps {
		f.options.Prefetch = -1
	}
	open := opener(readStore)
	if f.saves() {
		open = writeStore
	}
	return open(path, func(st *store.Store) error {
		others := slices.DeleteFunc(f.dataStores, func(other string) bool { return other == "" || other == path })
		return readStores(others, nil, func(data []*store.Store) error {
			if len(data) == 0 {
				return a.sampleFrom(st, st, name, f)
			}
			f.moreData = data[1:]
			return a.sampleFrom(st, data[0], name, f)
		})
	})
}

// fewSteps is a number of batches that is not worth reading a whole window for.
const fewSteps = 16

func (a *app) sampleFrom(st, data *store.Store, name string, f *sampleFlags) error {
	if f.saves() {
		return f.amendment.apply(st, func() error {
			loader, err := a.openCursor(st, data, name, f)
			if err != nil {
				return err
			}
			// The position is saved only if its batches were written.
			return cmp.Or(a.printBatches(loader, f), a.out.Flush())
		})
	}
	if f.cursor != "" {
		loader, err := a.copyCursor(st, data, name, f)
		if err != nil {
			return err
		}
		return a.printBatches(loader, f)
	}
	o, err := findObject(st, name, f.at)
	if err != nil && data != st && f.at == "" {
		o, err = findObject(data, name, "")
	}
	if err != nil {
		return err
	}
	if o.kind == store.KindDataset && len(given(f.stream)) == 0 {
		// A dataset needs settings, so without any a loader of the same name is meant.
		if saved, err := findKind(st, store.KindLoader, name, f.at); err == nil {
			o = saved
		}
	}
	var loader *store.Loader
	switch o.kind {
	case store.KindReservoir:
		return a.sampleAsReservoir(o, f)
	case store.KindLoader:
		err = refuse(given(f.stream), "a saved loader, which has its own settings")
		if err == nil {
			loader, err = copyLoader(st, data, name, f)
		}
	case store.KindDataset:
		loader, err = a.newLoader(st, data, "", name, f)
	default:
		err = o.cannot("sample")
	}
	if err != nil {
		return err
	}
	return a.printBatches(loader, f)
}

func (a *app) sampleAsReservoir(o object, f *sampleFlags) error {
	if err := refuse(given(f.set, "batch", "steps", "epochs", "from-step", "seed", "at", "json"), "a reservoir"); err != nil {
		return err
	}
	d := draws{batch: f.spec.Batch, steps: f.steps, epochs: f.epochs, fromStep: f.fromStep}
	if f.set.Changed("seed") {
		d.seed = &f.spec.Seed
	}
	return a.sampleReservoir(o, d)
}

// newLoader opens the loader that the flags define.
func (a *app) newLoader(st, data *store.Store, cursor, dataset string, f *sampleFlags) (*store.Loader, error) {
	source, err := f.source.open(a, data, dataset)
	if err != nil {
		return nil, err
	}
	spec, err := f.spec.build(a)
	if err != nil {
		return nil, err
	}
	if f.set.Changed("spec") && f.epochs == 0 {
		f.epochs = spec.Epochs
	}
	spec.Epochs = f.epochs
	loader, err := st.Loader(cursor, source, spec, &f.options)
	for _, ds := range datasetsOf(source) {
		if stats := ds.Stats(); err == nil && spec.MaxSamples > 0 && stats.Samples == stats.Sequences {
			a.notef("every sequence of %s counts as 1 sample towards --max-samples", spellList([]string{ds.Name()}))
		}
	}
	return loader, err
}

func datasetsOf(source store.Source) (datasets []*store.Dataset) {
	switch source := source.(type) {
	case *store.Dataset:
		datasets = append(datasets, source)
	case *store.Subset:
		datasets = append(datasets, source.Dataset())
	case *store.Mixture:
		for _, part := range source.Parts() {
			datasets = append(datasets, datasetsOf(part.Source)...)
		}
	}
	return datasets
}

// copyLoader returns a saved loader that can be read without moving it.
func copyLoader(st, data *store.Store, name string, f *sampleFlags) (*store.Loader, error) {
	o := object{store: st, name: name}
	copyOf := st.CopyLoader
	if f.at != "" {
		var err error
		if o.at, err = st.FindCheckpoint(f.at); err != nil {
			return nil, err
		}
		copyOf = o.at.CopyLoader
	}
	loader, err := copyOf(name, data, &f.options, f.moreData...)
	if state, _ := o.loaderState(); errors.Is(err, store.ErrNotFound) && state.Datasets != nil {
		err = fmt.Errorf("%w; if the data is in another store, name that with --data-store", err)
	}
	return loader, err
}

// copyCursor returns a copy of the cursor, if it agrees with the rest of the command line.
func (a *app) copyCursor(st, data *store.Store, name string, f *sampleFlags) (*store.Loader, error) {
	saved, err := copyLoader(st, data, f.cursor, f)
	if err != nil {
		return nil, err
	}
	if len(given(f.stream)) > 0 {
		loader, err := a.newLoader(st, data, "", name, f)
		if err != nil {
			return nil, err
		}
		return loader, loader.SetState(saved.State())
	}
	if reads := saved.State().Datasets; name != f.cursor && !slices.Contains(reads, name) {
		return nil, usagef("cursor %q reads %s, not %q", f.cursor, spellList(reads), name)
	}
	return saved, nil
}

// openCursor opens the named loader, with its saved settings if the command line gives none.
func (a *app) openCursor(st, data *store.Store, name string, f *sampleFlags) (*store.Loader, error) {
	if _, err := st.LoaderState(f.cursor); err != nil || len(given(f.stream)) > 0 {
		return a.newLoader(st, data, f.cursor, name, f)
	}
	saved, err := a.copyCursor(st, data, name, f)
	// A subset is saved as its rows, and a dataset that has grown since comes back as one.
	if f.options.Restart && (err == nil && hasSubset(saved.Source()) || errors.Is(err, store.ErrMismatch)) {
		return nil, usagef("cursor %q reads a subset, or data that has changed; to restart it on today's rows, give its settings again, such as --batch", f.cursor)
	}
	if err != nil {
		return nil, err
	}
	state, err := st.LoaderState(f.cursor)
	if err != nil {
		return nil, err
	}
	for _, ds := range datasetsOf(saved.Source()) {
		if i := slices.Index(state.Datasets, ds.Name()); i >= 0 && ds.Len() > state.DatasetRows[i] {
			return nil, fmt.Errorf("dataset %q %w of cursor %q: it had %d rows, and has %d; give the cursor's settings again, "+
				"with --range 0:%[4]d to keep the old rows, or with --restart to start again on all of them",
				ds.Name(), store.ErrMismatch, f.cursor, state.DatasetRows[i], ds.Len())
		}
	}
	return st.Loader(f.cursor, saved.Source(), saved.Spec(), &f.options)
}

func hasSubset(source store.Source) bool {
	if m, ok := source.(*store.Mixture); ok {
		return slices.ContainsFunc(m.Parts(), func(p store.Part) bool { return hasSubset(p.Source) })
	}
	_, ok := source.(*store.Subset)
	return ok
}
