package main

import (
	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume STORE",
		Short: "Undo the training that followed the latest checkpoint",
		Long: `Set the run state as a training program does when it starts, and say what was set
aside. What other programs have prepared stays: fills, merges, resizes and restarts.

A reservoir that was filled on top of such training is refused. Keep it whole with
--ahead, or set it aside with "storectl rollback STORE latest".`,
		Example: `  storectl resume run.db
  storectl resume run.db --ahead`,
	}
	ahead := cmd.Flags().Bool("ahead", false, "keep the reservoirs that were filled on top of training, although they are ahead of the model")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		resume := (*store.Store).Resume
		if *ahead {
			resume = (*store.Store).ResumeAhead
		}
		var cp *store.Checkpoint
		err := writeStore(args[0], func(st *store.Store) (err error) {
			_, err = st.FindCheckpoint(latest)
			if err == nil {
				cp, err = resume(st)
			}
			return err
		})
		if err != nil {
			return err
		}
		return a.result(cp, "The run is at %s%s", spellCheckpoint(cp), spellSetAside(cp.SetAside))
	}
	return cmd
}
