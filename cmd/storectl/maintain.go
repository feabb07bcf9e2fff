package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

// maintain runs work under a progress bar.
func (a *app) maintain(title string, work func(*store.MaintenanceOptions) error) error {
	bar := a.startProgress(title, byteSize)
	defer bar.stop()
	return work(&store.MaintenanceOptions{Progress: bar.set})
}

func allAreStores(_ *cobra.Command, args []string) error { return checkStorePaths(args...) }

// printReport prints a line for each damage, and then the summary.
func (a *app) printReport(report *store.Report, summary string) error {
	for _, damage := range report.Damage {
		if err := a.result(damage, "%s", escape(damage.String(), "")); err != nil {
			return err
		}
	}
	totals := *report
	totals.Damage = nil
	return a.result(struct {
		store.Report
		Damaged int `json:"damaged"`
	}{totals, len(report.Damage)}, "%s", summary)
}

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify STORE",
		Short: "Check every checksum and every rule of the format",
		Long: `Check every checksum and every rule of the format, and the files of datasets in
place. Each damaged object is named, with its rows and keys, and the exit status
is then 5. It works while a training job has the store open.`,
		Example: "  storectl verify run.db",
		PreRunE: allAreStores,
		RunE: func(_ *cobra.Command, args []string) error {
			var report *store.Report
			err := a.maintain("verify", func(o *store.MaintenanceOptions) (err error) {
				report, err = store.Verify(a.ctx, args[0], o)
				return err
			})
			if report == nil {
				return err
			}
			summary := "No damage"
			if err != nil {
				summary = counted(len(report.Damage), "fault")
				err = errs.Corruptf(`%s fails its checks; "storectl salvage" copies what is intact, `+
					`and "storectl relink" follows the moved files of a dataset in place`, args[0])
			}
			summary += fmt.Sprintf(" in %s, %s", counted(report.Blocks, "block"), byteSize(report.Bytes))
			if err != nil && report.Checkpoint != 0 {
				summary += fmt.Sprintf("; the newest intact checkpoint is %d", report.Checkpoint)
			}
			if report.PagesUnchecked {
				summary += "; the writer was too busy for the file's own tree and free list to be checked"
			}
			return errors.Join(a.printReport(report, summary), err)
		},
	}
}

func (a *app) salvageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "salvage STORE OUT",
		Short: "Copy what is intact in a damaged store to a new one",
		Long: `Copy all that is intact to a new store, and list what was lost. STORE is not
changed, and OUT must not exist. Rows keep their keys. A checkpoint that lost a
blob or a sample is kept as "salvaged", and a job resumes from it only after a
rollback to it. If anything was lost, OUT is written and the exit status is 5.`,
		Example: "  storectl salvage run.db rescued.db",
		PreRunE: allAreStores,
		RunE: func(_ *cobra.Command, args []string) error {
			var report *store.Report
			err := a.maintain("salvage", func(o *store.MaintenanceOptions) (err error) {
				report, err = store.Salvage(a.ctx, args[0], args[1], o)
				return err
			})
			if err != nil {
				return err
			}
			summary := "Wrote " + args[1] + "; nothing was lost"
			if slices.ContainsFunc(report.Damage, func(d store.Damage) bool { return d.Lost }) {
				summary = "Wrote " + args[1] + ", without what is listed above as lost"
				err = errs.Corruptf("not all of %s could be salvaged", args[0])
			}
			if report.Checkpoint != 0 {
				summary += fmt.Sprintf("; a job resumes from checkpoint %d", report.Checkpoint)
			}
			return errors.Join(a.printReport(report, summary), err)
		},
	}
}

func fileSize(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return int(info.Size())
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup STORE OUT",
		Short: "Copy a store, also while a job is writing it",
		Long: `Copy the saved state and its checkpoints to a new store, checking every block.
OUT must not exist, appears whole or not at all, and has no removed data. Unlike
cp, this is safe while a training job has the store open.`,
		Example: "  storectl backup run.db /backups/run-monday.db",
		PreRunE: allAreStores,
		RunE: func(_ *cobra.Command, args []string) error {
			err := readStore(args[0], func(st *store.Store) error {
				return a.maintain("backup", func(o *store.MaintenanceOptions) error { return st.Backup(a.ctx, args[1], o) })
			})
			if err != nil {
				return err
			}
			size := fileSize(args[1])
			return a.result(map[string]any{"path": args[1], "bytes": size}, "Wrote %s, %s", args[1], byteSize(size))
		},
	}
}

func (a *app) compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact STORE",
		Short: "Give free space back, and erase removed data from the file",
		Long: `Rewrite a store without its free space, and so without any removed data. The copy
needs room in the same folder, and replaces the store whole or not at all. No
job may be writing it.`,
		Example: "  storectl rm data.db scratch && storectl compact data.db",
		PreRunE: allAreStores,
		RunE: func(_ *cobra.Command, args []string) error {
			before := fileSize(args[0])
			err := a.maintain("compact", func(o *store.MaintenanceOptions) error { return store.Compact(a.ctx, args[0], o) })
			if err != nil {
				return err
			}
			after := fileSize(args[0])
			return a.result(map[string]any{"bytes_before": before, "bytes": after},
				"Compacted %s from %s to %s", args[0], byteSize(before), byteSize(after))
		},
	}
}

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate STORE",
		Short: "Bring a store to this release's format",
		Long: `Bring a store to this release's format, as any writer does when it opens one.
If it is interrupted, run it again. A store of a newer format is left untouched.`,
		Example: "  storectl migrate run.db",
		PreRunE: allAreStores,
		RunE: func(_ *cobra.Command, args []string) error {
			from, to, err := store.Migrate(args[0])
			if err != nil {
				return err
			}
			versions := map[string]int{"from": from, "format": to}
			if from == to {
				return a.result(versions, "%s already has format %d", args[0], to)
			}
			return a.result(versions, "Migrated %s from format %d to %d", args[0], from, to)
		},
	}
}
