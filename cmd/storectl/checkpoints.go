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
		Short: "List the checkpoints, remove some, or say how many to keep",
		Long: `List the checkpoints, oldest first. Other commands take a CHECKPOINT by its id,
by its name (the newest of that name), or as "latest": the one that a training
program would resume from.

An automatic checkpoint is a run state that a resume, rollback or --checkpoint
set aside. It can be read or rolled back to, and is never resumed from.`,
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
	}, a.keepCommand())
	return cmd
}

func (a *app) keepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keep STORE [N]",
		Short: "Show or set how many checkpoints are kept",
		Long: `Show how many checkpoints without a name the store keeps, or set that to N or to
"all". It holds for every program that sets no number of its own. The run's next
checkpoint drops those that are too many.`,
		Example: `  storectl checkpoints keep run.db
  storectl checkpoints keep run.db 20`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			options := store.Options{ReadOnly: true, Yield: true}
			if len(args) > 1 {
				options = store.Options{MustExist: true}
				if options.Keep, err = parseKeep(args[1]); err != nil {
					return err
				}
			}
			var keep int
			err = withStore(args[0], &options, func(st *store.Store) error {
				keep = st.Keep()
				return nil
			})
			if err != nil {
				return err
			}
			kept := "all checkpoints"
			if keep > 0 {
				kept = "the last " + counted(keep, "checkpoint") + ", and all that have a name"
			}
			return a.result(map[string]int{"keep": keep}, "%s keeps %s", args[0], kept)
		},
	}
}

func parseKeep(arg string) (int, error) {
	if arg == "all" {
		return -1, nil
	}
	n, err := strconv.Atoi(arg)
	if err != nil || n < 1 {
		return 0, usagef("the number of checkpoints to keep must be 1 or more, or \"all\", and not %q", arg)
	}
	return n, nil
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
