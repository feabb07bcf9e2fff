package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/samplestore/samplestore/internal/array"
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blob"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/loader"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/upkeep"
)

// MaintenanceOptions adjust Verify, Salvage, Compact and Store.Backup.
type MaintenanceOptions struct {
	// Progress is told how many bytes are done, by one goroutine at a time.
	Progress func(done, total int64)
}

func (o *MaintenanceOptions) progress() blocks.Progress {
	return cmp.Or(o, &MaintenanceOptions{}).Progress
}

// Backup copies the saved state, with its checkpoints, to a new store at path, which appears
// whole or not at all. It checks each block, copies no removed data or replaced sample, and delays no other call.
// It first calls AwaitCheckpoint. A path that is taken is ErrExists. To back up a running job, open its store read-only.
func (s *Store) Backup(ctx context.Context, path string, options *MaintenanceOptions) error {
	if err := s.AwaitCheckpoint(ctx); err != nil {
		return fmt.Errorf("backing up %s: %w", s.path, err)
	}
	root, err := s.keeper.PinRoot()
	if err != nil {
		return err
	}
	defer root.Release()
	err = upkeep.Build(path, func(f *blocks.File) error {
		return upkeep.Copy(ctx, f, s.file, root.Ref, options.progress(), reservoir.DropReplaced)
	})
	if err != nil {
		return fmt.Errorf("backing up %s: %w", s.path, blocks.AdviseSalvage(err))
	}
	return nil
}

// Compact rewrites the store at path without its free space, removed data and replaced samples. The copy
// needs room beside the store, and replaces it whole or not at all. While a writer is open it is ErrLocked.
func Compact(ctx context.Context, path string, options *MaintenanceOptions) error {
	return blocks.AboutFile("compacting", path, blocks.Compact(path, blocks.DefaultLockTimeout, func(to, from *blocks.File) error {
		return upkeep.Copy(ctx, to, from, from.Root(), options.progress(), reservoir.DropReplaced)
	}))
}

// Migrate brings the store at path to this release's format, as a writing Open also does, and returns
// the versions before and after. If it is interrupted, the next call goes on from the last whole step.
func Migrate(path string) (from, to int, err error) {
	file, err := blocks.Open(path, blocks.Options{LockTimeout: blocks.DefaultLockTimeout})
	if err != nil {
		return 0, 0, blocks.AboutFile("migrating", path, err)
	}
	to, from = file.Version()
	return from, to, blocks.AboutFile("migrating", path, file.Close())
}

// Verify checks every checksum of the store at path and every invariant of its format, and reads the files of
// datasets in place. If anything is damaged it returns the report together with ErrCorrupt. It changes nothing,
// works beside a writer as a read-only Open does, and keeps none out.
func Verify(ctx context.Context, path string, options *MaintenanceOptions) (*Report, error) {
	report, err := upkeep.Verify(ctx, path, options.progress(), allKinds)
	if err != nil {
		return nil, blocks.AboutFile("verifying", path, err)
	}
	if len(report.Damage) > 0 {
		return report, errs.Corruptf("%s is damaged: %.300s", path, report.Damage[0])
	}
	return report, nil
}

// Salvage copies all that is intact in the store at path to a new store at out, and reports what was
// damaged and what became of it. It works on files that Open refuses, changes none, and keeps writers out.
//
// Rows keep their keys. A checkpoint that lost a blob or a sample becomes one of OriginSalvaged. If
// anything but the file's own structure was damaged, the new store does not count as a copy of the old.
func Salvage(ctx context.Context, path, out string, options *MaintenanceOptions) (*Report, error) {
	remains, err := blocks.Scavenge(ctx, path, blocks.DefaultLockTimeout)
	if err != nil {
		return nil, blocks.AboutFile("salvaging", path, err)
	}
	defer remains.Close()
	report, err := upkeep.Salvage(ctx, path, out, remains, options.progress(), allKinds)
	if err != nil {
		return nil, fmt.Errorf("salvaging %s: %w", path, err)
	}
	return report, nil
}

// allKinds lists every kind of object, for Verify and Salvage.
func allKinds(checker *audit.Checker) []audit.Kind {
	return []audit.Kind{dataset.NewKind(checker), array.NewKind(checker), loader.NewKind(checker), reservoir.NewKind(checker), blob.NewKind(checker)}
}

// A Damage is one thing that is wrong in a store.
type Damage = audit.Damage

// A Report is what Verify or Salvage found.
type Report = audit.Report
