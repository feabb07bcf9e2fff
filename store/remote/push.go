package remote

import (
	"cmp"
	"context"
	"fmt"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/replica"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/store"
)

// PushOptions adjust a push.
type PushOptions struct {
	// Force discards the work that only the remote has. It never lets a
	// partial pull do so, nor overrides a push that finishes during this one.
	Force bool
	// Resend repairs a damaged remote, by sending the blocks that it claims to have as well.
	Resend bool
	// Progress is told the bytes of blocks sent so far, and in all. The calls come one at a time.
	Progress func(done, total int64)
}

// Push makes the remote a copy of the store as it was last saved: by a commit, checkpoint or flush.
// The store may be read-only, and may be used and changed meanwhile. If the remote has work
// that the store lacks, the error is ErrConflict. What a partial pull left on the remote stays there.
//
// It first waits for a background checkpoint, as store.Store.AwaitCheckpoint does.
// A push that fails leaves the previous state whole, and the next reuses the packs that it sent.
func (r *Remote) Push(ctx context.Context, st *store.Store, options *PushOptions) (Transfer, error) {
	p := push{PushOptions: *cmp.Or(options, &PushOptions{}), firstEra: -1}
	if err := st.AwaitCheckpoint(ctx); err != nil {
		return Transfer{}, r.about("pushing to", err)
	}
	root, err := state.KeeperOf(st).PinRoot()
	if err != nil {
		return Transfer{}, r.about("pushing to", err)
	}
	defer root.Release()
	p.file, p.root = root.File, root.Ref
	s := &session{Remote: r, progress: p.Progress}
	if err := s.onNewest(ctx, func(snap *snapshot) error { return p.attempt(ctx, snap) }); err != nil {
		return Transfer{}, r.about("pushing to", err)
	}
	p.result.Bytes = s.sent
	return p.result, nil
}

type push struct {
	PushOptions
	file     *blocks.File
	root     blocks.Ref
	firstEra int // of the first attempt
	result   Transfer
}

func (p *push) attempt(ctx context.Context, snap *snapshot) error {
	if p.firstEra < 0 {
		p.firstEra = snap.PushEra
	}
	t := tree{ctx, p.file, snap}
	force := p.Force && snap.PushEra == p.firstEra
	plan, err := replica.PlanPush(t.side(p.root), t.side(snap.Root), force, p.Resend)
	if err != nil || plan.Root.IsZero() {
		return err
	}
	if p.Resend {
		snap.indexes, snap.places = nil, map[blocks.Ref]place{}
	}
	if err := snap.loadIndexes(ctx); err != nil {
		return err
	}
	wanted, err := t.walk(plan)
	if err != nil {
		return err
	}
	if p.result.InPlace, err = replica.InPlace(t.side(p.root)); err != nil {
		return err
	}
	if p.result.KeepUnknown, err = replica.KeepIsUnknown(t.side(plan.Root)); err != nil {
		return err
	}
	if snap.Generation == 0 {
		if err := snap.checkExclusive(ctx, &snap.published); err != nil {
			return err
		}
	}

	u := upload{snapshot: snap, role: pusher, located: make(map[blocks.Ref]place, len(wanted.Leaves)+len(wanted.Manifests))}
	var lacking blocks.Refs
	for _, ref := range wanted.All() {
		if at, there := snap.places[ref]; there {
			u.located[ref] = at
		} else {
			lacking = append(lacking, ref)
		}
	}
	if !p.Resend {
		if lacking, err = u.adopt(ctx, lacking); err != nil {
			return err
		}
	}
	if err := u.send(ctx, lacking, p.source(plan)); err != nil {
		return err
	}
	p.result.Changed, p.result.Blocks = true, p.result.Blocks+len(lacking)
	snap.Format = wanted.Version
	return snap.publishPlaces(ctx, pusher, plan.Root, u.located, u.added)
}

func (p *push) source(plan replica.Plan) source {
	return func(_ context.Context, dst []byte, refs blocks.Refs) error {
		for _, ref := range refs {
			block, made := plan.Made[ref]
			if !made {
				var err error
				if block, err = p.file.Read(dst[:0:ref.Size], ref); err != nil {
					return fmt.Errorf("in the store: %w", err)
				}
			}
			dst = dst[copy(dst, block):]
		}
		return nil
	}
}
