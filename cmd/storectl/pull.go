package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store/remote"
)

func (a *app) pullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull URL STORE",
		Short: "Copy a store from object storage or a folder",
		Long: `Make the store a copy of the remote, or of a part of it, by fetching and checking
only the blocks that it lacks. The store is created if it is missing, and an
interrupted pull changes nothing. A store that is ahead of the remote is left
alone. If each has work that the other lacks, the pull is refused.`,
		Example: `  storectl pull s3://bucket/runs/7 run.db
  storectl pull s3://bucket/runs/7 run.db --checkpoint latest
  storectl pull s3://bucket/runs/7 data.db --datasets
  storectl pull s3://bucket/runs/7 data.db --only train --only test`,
	}
	var options remote.PullOptions
	cmd.Flags().StringArrayVar(&options.Only, "only", nil, "take the dataset, array, reservoir or loader with this `name` (repeatable)")
	cmd.Flags().BoolVar(&options.Datasets, "datasets", false, "take every dataset and array, without the run state and checkpoints")
	cmd.Flags().StringVar(&options.Checkpoint, "checkpoint", "", "take one checkpoint, by `id`, name or \"latest\", with the datasets")
	cmd.Flags().BoolVar(&options.Force, "force", false, "discard the work that only the store has, and replace its damaged blocks")
	access := remoteFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if slices.Contains(options.Only, "") || cmd.Flags().Changed("checkpoint") && options.Checkpoint == "" {
			return usagef("--only and --checkpoint need a value")
		}
		r, err := openRemote(cmd, args[0], args[1], access)
		if err != nil {
			return err
		}
		bar := a.startProgress("pull", byteSize)
		options.Progress = bar.set
		got, err := r.Pull(a.ctx, args[1], &options)
		bar.stop()
		if err != nil {
			return err
		}
		a.noteInPlace(got, `copy them here, and if their path differs run "storectl relink"`)
		a.noteKeep(got, args[1])
		for _, name := range slices.Sorted(maps.Keys(got.LeftSamples)) {
			a.notef("storectl: training offered reservoir %q %s after the latest checkpoint, which a resume sets aside; "+
				"they stay on the remote until checkpoints replace them, and a whole pull has them", name, counted(got.LeftSamples[name], "sample"))
		}
		switch {
		case got.Ahead:
			return a.result(got, "%s is ahead of %s, and was left as it is", args[1], r)
		case got.Changed:
			return a.result(got, "Pulled %s (%s) into %s", counted(got.Blocks, "block"), byteSize(got.Bytes), args[1])
		}
		return a.result(got, "%s is up to date", args[1])
	}
	return cmd
}
