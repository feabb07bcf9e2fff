package remote

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/replica"
	"github.com/samplestore/samplestore/store"
)

// PullOptions adjust a pull. With none of Only, Datasets and Checkpoint, it takes everything.
// What the store already has is brought up to date in any case, but only Checkpoint takes a run back.
type PullOptions struct {
	// Only names the datasets, arrays, reservoirs and loaders to take.
	Only []string
	// Datasets takes every dataset and array: what a rank needs to read.
	Datasets bool
	// Checkpoint is the id or name of the one checkpoint to take, or "latest". It becomes
	// the run state. All datasets and arrays come with it, unless Only names some.
	Checkpoint string
	// Force discards the work that only the store has. It also checks the store's blocks, and replaces damaged ones.
	Force bool
	// Progress is told the bytes of blocks fetched so far, and in all. The calls come one at a time.
	Progress func(done, total int64)
}

// Pull makes the store at path a copy of the remote, all or nothing, and creates it if it is missing.
// If there is anything to change, the store must not be open. A store that is ahead of the remote
// is left alone. If it then lacks what is wanted, or each has work that the other lacks, the error is ErrConflict.
// It is store.ErrNotFound only if nothing was ever pushed.
func (r *Remote) Pull(ctx context.Context, path string, options *PullOptions) (Transfer, error) {
	p := pull{PullOptions: *cmp.Or(options, &PullOptions{}), staged: map[blocks.Ref]bool{}}
	s := &session{Remote: r, progress: p.Progress}
	if err := p.run(ctx, s, path); err != nil {
		return Transfer{}, r.about("pulling from", err)
	}
	p.result.Blocks, p.result.Bytes = len(p.staged), s.fetched
	return p.result, nil
}

// A pull keeps its stage from one attempt to the next, so that nothing is fetched twice.
type pull struct {
	PullOptions
	file   *blocks.File
	stage  *blocks.Stage
	staged map[blocks.Ref]bool
	result Transfer
}

func (p *pull) run(ctx context.Context, s *session, path string) error {
	// It first plans as a reader, so that a pull with nothing to do works on a store that is in use.
	reader, err := openStore(path, blocks.Options{ReadOnly: true, Live: true, LockTimeout: blocks.DefaultLockTimeout})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var first *snapshot
	var plan replica.Plan
	err = s.onNewest(ctx, func(snap *snapshot) (err error) {
		first = snap
		plan, err = p.plan(tree{ctx, reader, snap})
		return err
	})
	if reader != nil {
		err = errors.Join(err, reader.Close())
	}
	if err != nil || plan.Root.IsZero() {
		return err
	}

	fill := func(file *blocks.File) error {
		p.file, p.stage = file, file.Stage()
		defer p.stage.Release()
		return s.retry(ctx, first, func(snap *snapshot) error { return p.attempt(ctx, snap) })
	}
	if reader == nil {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return errs.Invalidf("the store's folder: %v", err)
		}
		return blocks.Build(path, fill)
	}
	optional, wait := plan.SameContents && !p.Force, blocks.DefaultLockTimeout
	if optional {
		wait = 0
	}
	file, err := openStore(path, blocks.Options{LockTimeout: wait})
	if errors.Is(err, store.ErrLocked) && optional {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

func openStore(path string, o blocks.Options) (*blocks.File, error) {
	file, err := blocks.Open(path, o)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return file, blocks.AboutFile("opening", path, err)
}

func (p *pull) attempt(ctx context.Context, snap *snapshot) error {
	t := tree{ctx, p.file, snap}
	plan, err := p.plan(t)
	if err != nil || plan.Root.IsZero() {
		return err
	}
	wanted, err := t.walk(plan)
	if err != nil {
		return err
	}
	if p.result.InPlace, err = replica.InPlace(t.side(plan.Root)); err != nil {
		return err
	}
	if p.result.KeepUnknown, err = replica.KeepIsUnknown(t.side(plan.Root)); err != nil {
		return err
	}
	p.result.LeftSamples = plan.LeftSamples
	leaves := slices.DeleteFunc(wanted.Leaves, p.has)
	snap.expect(leaves.Bytes())
	err = snap.fetch(ctx, leaves, func(ref blocks.Ref, block []byte) error {
		snap.advance(len(block))
		return p.put(ref, block)
	})
	if err != nil {
		return err
	}
	for _, ref := range wanted.Manifests {
		// Those in memory were made or fetched, since the file has no sound copy.
		if block := snap.manifests[ref]; block != nil {
			if err := p.put(ref, block); err != nil {
				return err
			}
		}
	}
	p.result.Changed = !plan.SameContents || p.Force && len(leaves) > 0
	return p.stage.Commit(plan.Root)
}

func (p *pull) plan(t tree) (replica.Plan, error) {
	if t.remote.Generation == 0 {
		return replica.Plan{}, t.remote.whyEmpty(t.ctx)
	}
	var local blocks.Ref
	if t.local != nil {
		local = t.local.Root()
	}
	want := replica.Selection{Objects: p.Only, Datasets: p.Datasets, Checkpoint: p.Checkpoint}
	plan, err := replica.PlanPull(t.side(local), t.side(t.remote.Root), want, p.Force)
	if p.Force && errors.Is(err, store.ErrCorrupt) {
		plan, err = replica.PlanPull(t.side(blocks.Ref{}), t.side(t.remote.Root), want, true)
	}
	p.result.Ahead = plan.Ahead
	return plan, err
}

func (p *pull) has(ref blocks.Ref) bool {
	if p.staged[ref] {
		return true
	}
	return p.file.Has(ref) && (!p.Force || p.file.Check(ref) == nil)
}

func (p *pull) put(ref blocks.Ref, block []byte) error {
	loan := blocks.Buffer(len(block))
	copy(loan.Data(), block)
	_, err := p.stage.PutLoan(loan.Data(), loan)
	p.staged[ref] = true
	return err
}
