package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/samplestore/samplestore/internal/blob"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/loader"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// Options say how to open a store. The zero value opens it for writing, and creates it if missing.
type Options struct {
	// ReadOnly never creates or changes the file. Loaders then keep their position in memory.
	ReadOnly bool
	// MustExist makes a missing file ErrNotFound instead of creating it.
	MustExist bool
	// Keep sets how many checkpoints without a name the store keeps, all if it is negative. The store
	// remembers it from the next save on. 0 leaves it as it is, which in a new store is 5.
	Keep int
	// LockTimeout is how long Open waits for other processes before ErrLocked: 0 means 0.9 s.
	LockTimeout time.Duration
	// NoSocket turns off the socket through which a read-only Open works beside a writer.
	NoSocket bool
	// Yield makes a read-only store keep no writer out. Once one has
	// written, each read gives either what was saved at Open or ErrChanged.
	Yield bool
}

// A Store is an open store file.
type Store struct {
	path   string
	file   *blocks.File
	keeper *state.Keeper
	link

	datasets   *dataset.Library
	reservoirs *reservoir.Group
	loaders    *loader.Group

	// turn is full while a call saves or replaces the run state, and while a checkpoint
	// is pending. Those who wait for it are served in order. It is taken before mu.
	turn chan struct{}

	// The keeper's lock guards the fields from here on.
	// pending is the last checkpoint begun, until the next call that saves has looked at its outcome.
	pending *PendingCheckpoint
	// The manifests of a checkpoint that were read last, since one with many parts is read for each.
	lastHead  decoded[state.Head]
	lastBlobs decoded[[]blob.Blob]
	// amending holds flushes back while Amend's change runs.
	amending bool
	// training is set by this handle's first Resume, Checkpoint or Rollback. Until then its changes are preparation.
	training bool
	touched  touched
	// collecting has the saved position of each loader that is not training's. collected names those that preparation has read.
	collecting map[string]sampler.Position
	collected  []string
	resumed    *state.Head // where Resume goes on a read-only store, once it has been called
	// unsaved is why Close gave up the file without saving.
	unsaved error
}

// link lets package remote reach the saved state.
type link = state.Link

// Open opens the store at path, creating it unless the options say otherwise. It
// shows the run state as last saved; Resume goes back to the newest checkpoint.
//
// A read-only Open also works while the same user, on the same machine, has the store open for writing.
// It shows what was saved at that moment, and once that writer has gone it behaves as with Options.Yield.
func Open(path string, options *Options) (*Store, error) {
	o := *cmp.Or(options, &Options{})
	create := !o.ReadOnly && !o.MustExist
	file, err := blocks.Open(path, blocks.Options{
		ReadOnly:    o.ReadOnly,
		Create:      create,
		Live:        !o.NoSocket,
		Yield:       o.Yield,
		LockTimeout: cmp.Or(o.LockTimeout, blocks.DefaultLockTimeout),
	})
	if errors.Is(err, fs.ErrNotExist) && create {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	} else if err != nil {
		return nil, blocks.AboutFile("opening", path, err)
	}
	keeper := state.NewKeeper(path, file)
	s := &Store{path: path, file: file, keeper: keeper, link: state.LinkTo(keeper), turn: make(chan struct{}, 1)}
	s.datasets = dataset.NewLibrary(keeper)
	s.reservoirs = reservoir.NewGroup(keeper)
	s.loaders = loader.NewGroup(keeper, s.datasets)
	keeper.Reservoirs = s.reservoirs
	s.keeper.Keep = max(o.Keep, state.KeepAll)
	if s.keeper.Saved, err = state.LoadState(file, file.Root()); err != nil {
		return nil, errors.Join(blocks.AboutFile("opening", path, err), file.Close())
	}
	s.keeper.RunDamage = s.restore(s.keeper.Saved.Head)
	return s, nil
}

// Path returns the path that the store was opened with.
func (s *Store) Path() string { return s.path }

// Format returns the version of the file's format. It rises only when the store first uses something new.
func (s *Store) Format() int {
	version, _ := s.file.Version()
	return version
}

// Flush saves the run state, without making a checkpoint. On a read-only store it does nothing.
func (s *Store) Flush() error {
	if err := s.lockToSave(); err != nil {
		return err
	}
	defer s.unlockTurn()
	return s.flush()
}

func (s *Store) flush() error {
	if s.file.ReadOnly() || s.keeper.RunDamage != nil || s.amending {
		return nil
	}
	return s.saveRun(nil)
}

// Close saves the run state and releases the file. Writers that have not
// committed are dropped, and every handle then gives ErrClosed. A second Close does nothing.
//
// If it cannot save, as on a full disk, the store stays open: call Close again, or Abort. Only after
// a failure that ends all writing does it release the file, and each further Close repeats that error.
func (s *Store) Close() error {
	err := s.lockToSave()
	if err == ErrClosed { //nolint:errorlint // a checkpoint's failure may wrap it
		return s.unsaved // which no longer changes
	} else if err != nil {
		return err
	}
	defer s.unlockTurn()
	s.endRun(ErrClosed) // first, so that no add succeeds and is left out
	err = s.flush()
	if err != nil && !s.file.Failed() {
		s.endRun(nil)
		return fmt.Errorf("%s is still open: %w", s.path, err)
	}
	s.unsaved = err
	return errors.Join(err, s.release())
}

// Abort releases the file without saving the run state, which stays as it was last saved.
// It waits for a pending checkpoint. After Close it does nothing.
func (s *Store) Abort() error {
	if s.lockTurn() != nil {
		return nil //nolint:nilerr // it is closed already
	}
	defer s.unlockTurn()
	s.endRun(ErrClosed)
	return s.release()
}

func (s *Store) release() error {
	s.keeper.Closed = true
	s.datasets.Close()
	return s.file.Close()
}
