package main

import (
	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) rollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback STORE CHECKPOINT",
		Short: "Make an older checkpoint the one that the run resumes from",
		Long: `Append a copy of a checkpoint, and set every reservoir and loader to it. The
checkpoints after it are marked abandoned. They stay until the training program
has made new ones, so a rollback can itself be rolled back.`,
		Example: `  storectl rollback run.db 12
  storectl rollback run.db before-tuning`,
		RunE: func(_ *cobra.Command, args []string) error {
			var old, made *store.Checkpoint
			err := writeStore(args[0], func(st *store.Store) (err error) {
				old, err = st.FindCheckpoint(args[1])
				if err == nil {
					made, err = st.Rollback(old.ID)
				}
				return err
			})
			if err != nil {
				return err
			}
			return a.result(made, "Rolled back to %s; the run resumes from its copy, checkpoint %d%s",
				spellCheckpoint(old), made.ID, spellSetAside(made.SetAside))
		},
	}
}
