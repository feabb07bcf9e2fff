package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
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
// A path that is taken is ErrExists. To back up a running job, open its store read-only.
func (s *Store) Backup(ctx context.Context, path string, options *MaintenanceOptions) error {
	root, err := state.PinRoot(s)
	if err != nil {
		return err
	}
	defer root.Release()
	err = buildStore(path, func(f *blocks.File) error { return copyState(ctx, f, s.file, root.Ref, options.progress()) })
	if err != nil {
		return fmt.Errorf("backing up %s: %w", s.path, adviseSalvage(err))
	}
	return nil
}

func buildStore(path string, fill func(*blocks.File) error) error {
	err := blocks.Build(path, fill)
	if errors.Is(err, fs.ErrExist) {
		return errs.Errorf(errs.ErrExists, "%s already exists", path)
	}
	return err
}

func adviseSalvage(err error) error {
	if errors.Is(err, ErrCorrupt) && !errors.Is(err, blocks.ErrNotStore) {
		return fmt.Errorf("%w; \"storectl salvage\" copies what is intact", err)
	}
	return err
}

// Compact rewrites the store at path without its free space, removed data and replaced samples. The copy
// needs room beside the store, and replaces it whole or not at all. While a writer is open it is ErrLocked.
func Compact(ctx context.Context, path string, options *MaintenanceOptions) error {
	return aboutFile("compacting", path, blocks.Compact(path, defaultLockTimeout, func(to, from *blocks.File) error {
		return copyState(ctx, to, from, from.Root(), options.progress())
	}))
}

// Migrate brings the store at path to this release's format, as a writing Open also does, and returns
// the versions before and after. If it is interrupted, the next call goes on from the last whole step.
func Migrate(path string) (from, to int, err error) {
	file, err := blocks.Open(path, blocks.Options{LockTimeout: defaultLockTimeout})
	if err != nil {
		return 0, 0, aboutFile("migrating", path, err)
	}
	to, from = file.Version()
	return from, to, aboutFile("migrating", path, file.Close())
}

// aboutFile prefixes an error, if there is one, with what was being done to a store that should exist.
func aboutFile(doing, path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return errs.NotFoundf("there is no store at %s", path)
	case errors.Is(err, blocks.ErrNotStore) && !errors.Is(err, ErrCorrupt):
		return errs.Invalidf("%s %s: %v", doing, path, err)
	}
	return fmt.Errorf("%s %s: %w", doing, path, adviseSalvage(err))
}
