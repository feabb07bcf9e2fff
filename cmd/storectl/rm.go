package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) rmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm STORE NAME",
		Short: "Remove a dataset, array, reservoir or loader",
		Long: `Remove a dataset, array, reservoir or loader. The store reuses the space, and
"storectl compact" gives it back to the file system. A reservoir or loader stays
in the older checkpoints that have it.`,
		Example: `  storectl rm data.db scratch
  storectl rm run.db replay --checkpoint`,
	}
	var options store.RemoveOptions
	cmd.Flags().BoolVar(&options.Force, "force", false, "remove a dataset although checkpoints have loaders that read it")
	kind, change := loaderFlag(cmd), amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var o object
		err := writeStore(args[0], func(st *store.Store) (err error) {
			if o, err = findKind(st, kind(), args[1], ""); err != nil {
				return err
			}
			if o.isRunState() {
				return change.apply(st, o.removeFromRunState)
			}
			err = st.Remove(o.name, &options)
			if errors.Is(err, store.ErrInUse) {
				return fmt.Errorf("%w (--force)", err)
			}
			return err
		})
		if err != nil {
			return err
		}
		return a.result(struct {
			identity
			*amendment
		}{o.identity(), change}, "Removed %s %q%s", o.kind, o.name, change.suffix())
	}
	return cmd
}

func (o object) removeFromRunState() error {
	objects, err := o.store.List()
	switch {
	case err != nil:
		return err
	case !slices.Contains(objects, store.Object{Name: o.name, Kind: o.kind}):
		return nil // it is newer than the checkpoint that is being amended
	case o.kind == store.KindLoader:
		return o.store.RemoveLoader(o.name)
	}
	return o.store.Remove(o.name, nil)
}
