package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func (a *app) sampleCommand() *cobra.Command {
	spec := sampler.Spec{Order: sampler.Shuffle{}}
	var steps int
	var at string
	cmd := &cobra.Command{
		Use:     "sample STORE NAME",
		Short:   "Print the batches that a loader would yield",
		Example: `  storectl sample data.db train --batch 32 --seed 7 --steps 2`,
		RunE: func(_ *cobra.Command, args []string) error {
			if steps == 0 && spec.Epochs == 0 {
				spec.Epochs = 1
			}
			return readObject(args[0], args[1], at, func(o object) error {
				switch o.kind {
				case store.KindDataset:
					return a.sampleDataset(o, spec, steps)
				case store.KindReservoir:
					return a.sampleReservoir(o, draws{batch: spec.Batch, steps: steps, epochs: spec.Epochs})
				}
				return o.cannot("sample")
			})
		},
	}
	cmd.Flags().IntVar(&spec.Batch, "batch", 0, "sequences in a batch")
	cmd.Flags().Uint64Var(&spec.Seed, "seed", 0, "seed of the order")
	cmd.Flags().IntVar(&steps, "steps", 0, "stop after this many batches")
	cmd.Flags().IntVar(&spec.Epochs, "epochs", 0, "stop after this many epochs")
	atFlag(cmd, &at)
	return cmd
}

func (a *app) sampleDataset(o object, spec sampler.Spec, steps int) error {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return err
	}
	loader, err := o.store.Loader("", ds, spec, nil)
	if err != nil {
		return err
	}
	for batch, err := range loader.Batches(a.ctx) {
		if err != nil {
			return err
		}
		keys := make([]string, batch.Len())
		for i := range keys {
			keys[i] = batch.Key(i)
		}
		line := map[string]any{"step": batch.Step, "epoch": batch.Epoch, "keys": keys}
		if err := a.result(line, "%s", strings.Join(keys, " ")); err != nil || batch.Step+1 == steps {
			return err
		}
	}
	return nil
}
