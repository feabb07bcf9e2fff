// Package state has what a store saves: the root, the catalog of objects, the head of the run state, and the history of checkpoints.
package state

import (
	"cmp"
	"sync"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// A Keeper has the saved state of one open file, and commits its successors.
type Keeper struct {
	Path string
	File *blocks.File
	// Keep is the retention that was asked for at Open, or 0.
	Keep int
	// Reservoirs share the catalog's names, and need not be saved yet. It may be nil.
	Reservoirs interface{ Has(name string) bool }

	// The lock orders commits, and guards the fields below it and the run state. Reads, batches and adds do not take it.
	sync.Mutex
	Closed bool
	Saved  Saved
	// RunDamage is why the head could not be loaded. Datasets work meanwhile, and Resume or Rollback ends it.
	RunDamage error
	branch    uint64 // names this handle's commits in the lineage
}

// NewKeeper returns a keeper whose state is empty until the caller loads it.
func NewKeeper(path string, file *blocks.File) *Keeper {
	return &Keeper{Path: path, File: file, branch: newBranch()}
}

// LockOpen takes the lock, unless the store is closed.
func (k *Keeper) LockOpen() error {
	k.Lock()
	if k.Closed {
		k.Unlock()
		return errs.ErrClosed
	}
	return nil
}

// LockRun is LockOpen for a use of the run state.
func (k *Keeper) LockRun() error {
	if err := k.LockOpen(); err != nil {
		return err
	}
	if err := k.RunDamage; err != nil {
		k.Unlock()
		return err
	}
	return nil
}

// Commit makes next the saved state, with the stage's blocks. The caller holds the lock.
func (k *Keeper) Commit(stage *blocks.Stage, next Saved) error {
	next.Keep = cmp.Or(k.Keep, next.Keep)
	next.IdleSince = nil
	if next.Idle && !k.changesKeep() {
		next.IdleSince = new(k.Saved.LastWork())
	}
	next.Idle = false
	if err := next.countCommit(stage, k.branch); err != nil {
		return err
	}
	root, err := next.Put(stage)
	if err != nil {
		return err
	}
	if err := stage.Commit(root); err != nil {
		return err
	}
	k.Saved = next
	return nil
}

// changesKeep reports whether the next commit sets another retention.
// A partial pull that has none stored cannot tell the remote's, so there any number is a change.
func (k *Keeper) changesKeep() bool {
	if k.Keep == 0 || k.Keep == k.Saved.Keep {
		return false
	}
	return k.Keep != k.Saved.StoredKeep() || k.Saved.Partial != nil
}

// Checkpoint returns the entry with an id. The caller holds the lock.
func (k *Keeper) Checkpoint(id int) (*Checkpoint, error) {
	if e := k.Saved.History.Get(id); e != nil {
		return e, nil
	}
	return nil, errs.NotFoundf("%s has no checkpoint %d", k.Path, id)
}

// An Owner is a *store.Store. It embeds a Link, which shows its users no method.
type Owner interface{ linked() *Keeper }

// A Link makes the type that embeds it an Owner.
type Link struct{ to *Keeper }

// LinkTo returns the link to a keeper.
func LinkTo(k *Keeper) Link { return Link{k} }

func (l Link) linked() *Keeper { return l.to }

// KeeperOf returns a store's keeper.
func KeeperOf(owner Owner) *Keeper { return owner.linked() }

// PinRoot keeps the state that was last saved readable, until the pin is released.
func (k *Keeper) PinRoot() (*blocks.Pin, error) {
	if err := k.LockOpen(); err != nil {
		return nil, err
	}
	defer k.Unlock()
	return blocks.NewPin(k.File, k.File.Root()), nil
}
