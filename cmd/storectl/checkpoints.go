package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

// latest stands for the checkpoint that a training program would resume from.
const latest = "latest"

func (a *app) checkpointsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoints STORE",
		Short: "List the checkpoints, or remove some",
		Long: `List the checkpoints, oldest first. Other commands take a CHECKPOINT by its id,
by its name (the newest of that name), or as "latest": the one that a training
program would resume from.

An automatic checkpoint is the run state that the last resume, rollback or
--checkpoint replaced. It can be read, and is never resumed from.`,
		Example: `  storectl checkpoints run.db
  storectl stat run.db --at 12`,
		RunE: func(_ *cobra.Command, args []string) error { return readStore(args[0], a.listCheckpoints) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "rm STORE CHECKPOINT",
		Short:   "Remove a checkpoint",
		Long:    `Remove a checkpoint, named or not. The latest cannot be removed: roll back to another first.`,
		Example: `  storectl checkpoints rm run.db before-tuning`,
		RunE: func(_ *cobra.Command, args []string) error {
			var cp *store.Checkpoint
			err := writeStore(args[0], func(st *store.Store) (err error) {
				if cp, err = st.FindCheckpoint(args[1]); err != nil {
					return err
				}
				return st.RemoveCheckpoint(cp.ID)
			})
			if err != nil {
				return err
			}
			return a.result(cp, "Removed %s", spellCheckpoint(cp))
		},
	})
	return cmd
}

// listCheckpoints goes on past a checkpoint that it cannot read, and then fails.
func (a *app) listCheckpoints(st *store.Store) (failure error) {
	checkpoints, newest := st.Checkpoints(), latestID(st)
	if a.json {
		for _, cp := range checkpoints {
			if err := a.printCheckpointJSON(cp, newest); err != nil {
				failure = err
			}
		}
		return failure
	}
	if len(checkpoints) == 0 {
		a.notef("%s has no checkpoints", st.Path())
		return nil
	}
	rows := [][]string{{"ID", "STEP", "TIME", "NAME", "BLOBS", "NOTE"}}
	for _, cp := range checkpoints {
		blobs, err := cp.Blobs()
		held := spellBlobs(blobs)
		if err != nil {
			held, failure = "cannot be read", err
		}
		rows = append(rows, []string{strconv.Itoa(cp.ID), number(cp.Step), spellTime(cp), cp.Name, held, checkpointNote(cp, newest)})
	}
	if err := a.table(rows); err != nil {
		return err
	}
	return failure
}

func (a *app) printCheckpointJSON(cp *store.Checkpoint, newest int) error {
	blobs, err := cp.Blobs()
	contents := map[string]any{"kind": "checkpoint", "latest": cp.ID == newest, "blobs": blobs}
	if err == nil {
		contents["reservoirs"], err = cp.Reservoirs()
	}
	if err == nil {
		contents["loaders"], err = cp.Loaders()
	}
	if err != nil {
		contents = map[string]any{"kind": "checkpoint", "error": err.Error()}
	}
	return cmp.Or(err, a.printMerged(cp, contents))
}

// latestID returns the id of the checkpoint that a job would resume from, or 0.
func latestID(st *store.Store) int {
	if newest, err := st.FindCheckpoint(latest); err == nil {
		return newest.ID
	}
	return 0
}

func checkpointNote(cp *store.Checkpoint, newest int) string {
	var notes []string
	switch cp.Origin {
	case store.OriginRollback:
		notes = append(notes, fmt.Sprintf("rollback to %d", cp.From))
	case store.OriginAmend:
		notes = append(notes, fmt.Sprintf("amends %d", cp.From))
	case store.OriginAutomatic, store.OriginSalvaged:
		notes = append(notes, string(cp.Origin))
	}
	if cp.Abandoned {
		notes = append(notes, "abandoned")
	}
	if cp.ID == newest {
		notes = append(notes, latest)
	}
	return strings.Join(notes, ", ")
}

func spellBlobs(blobs map[string]store.BlobStats) string {
	size := 0
	for _, blob := range blobs {
		size += blob.Size
	}
	switch names := slices.Sorted(maps.Keys(blobs)); len(names) {
	case 0:
		return ""
	case 1, 2:
		return strings.Join(names, ", ") + " (" + byteSize(size) + ")"
	}
	return counted(len(blobs), "blob") + " (" + byteSize(size) + ")"
}

func spellCheckpoint(cp *store.Checkpoint) string {
	return fmt.Sprintf("checkpoint %d (step %s)", cp.ID, number(cp.Step))
}

func spellTime(cp *store.Checkpoint) string { return cp.Time.Format(time.DateTime) }
