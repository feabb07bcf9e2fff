package main

import (
	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

type exportFlags struct {
	at     string
	format string
}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "export STORE NAME",
		Short: "Print all of a dataset, array or reservoir",
		Example: `  storectl export data.db train > train.jsonl
  storectl export run.db replay --at 12`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readObject(args[0], args[1], flags.at, func(o object) error {
				if export := o.can().export; export != nil {
					return export(a, o, flags)
				}
				return o.cannot("export")
			})
		},
	}
	atFlag(cmd, &flags.at)
	return cmd
}

func (a *app) exportDataset(o object, _ exportFlags) error {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return err
	}
	for batch, err := range ds.Scan() {
		if err == nil {
			err = a.printSequences(batch, false)
		}
		if err != nil {
			return err
		}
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
	return a.printSequences(&batch, flags.raw)
}

func (a *app) printSequences(batch *store.Batch, raw bool) (err error) {
	if raw {
		_, err = a.out.Write(batch.Bytes())
		return err
	}
	for i := 0; err == nil && i < batch.Len(); i++ {
		err = a.result(map[string]any{"key": batch.Key(i), "data": string(batch.Data(i))}, "%s", batch.Data(i))
	}
	return err
}
