package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

func (a *app) reservoirMergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge STORE NAME INPUT...",
		Short: "Make one uniform sample of several workers' streams",
		Long: `Make a new reservoir NAME that is a uniform sample of all that the inputs have
seen. The inputs do not change. An INPUT is one of these, in this order:

  the name of a reservoir in STORE
  another store, for its reservoir NAME or else its only one
  another store, a colon and the name of a reservoir in it

Inputs with the same seed and stream id kept the same places of their streams,
and are refused. So is a capacity above that of an input which has dropped samples.`,
		Example: `  storectl reservoir merge all.db replay worker0.db worker1.db
  storectl reservoir merge run.db both monday other.db:tuesday --capacity 1000`,
	}
	var options store.ReservoirOptions
	cmd.Flags().IntVar(&options.Capacity, "capacity", 0, "hold at most `N` samples (default: as many as the smallest input)")
	choiceFlags(cmd.Flags(), &options)
	change := amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.changeReservoir(createStore, args, change, func(st *store.Store) (merged *rawReservoir, did string, err error) {
			err = withInputs(st, args[1], args[2:], nil, func(inputs []*rawReservoir) (err error) {
				defer a.startProgress("merging", nil).stop()
				merged, err = store.MergeReservoirs(a.ctx, st, args[1], options, inputs...)
				return err
			})
			return merged, "Merged " + counted(len(args[2:]), "input") + " into", err
		})
	}
	return cmd
}

// withInputs adds the reservoirs that specs stand for to those already open, and runs work on all of them.
func withInputs(target *store.Store, name string, specs []string, open []*rawReservoir, work func([]*rawReservoir) error) error {
	if len(specs) == 0 {
		return work(open)
	}
	path, input, err := locateInput(target, specs[0])
	if err != nil {
		return err
	}
	next := func(st *store.Store) error {
		held, err := reservoirNames(st)
		if err != nil {
			return err
		}
		if input == "" && len(held) == 1 {
			input = held[0]
		}
		r, err := openReservoir(st, cmp.Or(input, name), "")
		if err != nil {
			return err
		}
		return withInputs(target, name, specs[1:], append(open, r), work)
	}
	if sameFile(path, target.Path()) {
		return next(target)
	}
	return readStore(path, next)
}

// locateInput splits an INPUT into a store's path and a name, which is "" if it gives none.
func locateInput(target *store.Store, spec string) (path, name string, err error) {
	if held, err := reservoirNames(target); err != nil || slices.Contains(held, spec) {
		return target.Path(), spec, err
	}
	for end := len(spec); end > 0; end = strings.LastIndexByte(spec[:end], ':') {
		if _, err := os.Stat(spec[:end]); err == nil {
			return spec[:end], strings.TrimPrefix(spec[end:], ":"), nil
		}
	}
	return "", "", errs.NotFoundf("input %q is neither a reservoir of %s, nor a store, nor STORE:NAME", spec, target.Path())
}

func reservoirNames(st *store.Store) (names []string, err error) {
	objects, err := st.List()
	for _, o := range objects {
		if o.Kind == store.KindReservoir {
			names = append(names, o.Name)
		}
	}
	return names, err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
