package main

import (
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
	change := amendmentFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var o object
		err := writeStore(args[0], func(st *store.Store) (err error) {
			if o, err = findObject(st, args[1], ""); err != nil {
				return err
			}
			remove := func() error { return st.Remove(o.name, &options) }
			if o.kind == store.KindReservoir || o.kind == store.KindLoader {
				return change.apply(st, remove)
			}
			return remove()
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
