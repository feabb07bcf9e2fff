package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/replica"
)

const (
	// A request takes up to maxSpan bytes, and reads through gaps of up to maxGap rather than be split.
	maxSpan = 4 << 20
	maxGap  = 16 << 10
)

// A span is the blocks that one request fetches.
type span struct {
	place
	size int
	refs blocks.Refs
}

// spans groups blocks into requests, in the order in which they were pushed.
func (s *snapshot) spans(refs blocks.Refs) ([]*span, error) {
	order := map[*pack]int{}
	for _, ref := range refs {
		at, ok := s.places[ref]
		if !ok {
			return nil, errs.Corruptf("the remote's indexes lack %v", ref)
		}
		if _, seen := order[at.pack]; !seen {
			order[at.pack] = len(order)
		}
	}
	var spans []*span
	var last *span
	for _, ref := range slices.SortedFunc(slices.Values(refs), func(a, b blocks.Ref) int {
		p, q := s.places[a], s.places[b]
		return cmp.Or(cmp.Compare(order[p.pack], order[q.pack]), cmp.Compare(p.offset, q.offset))
	}) {
		at := s.places[ref]
		end := at.offset + int(ref.Size)
		if last == nil || last.pack != at.pack || at.offset > last.offset+last.size+maxGap || end > last.offset+maxSpan {
			last = &span{place: at}
			spans = append(spans, last)
		}
		last.size, last.refs = end-last.offset, append(last.refs, ref)
	}
	return spans, nil
}

// fetch downloads blocks in parallel, and passes each to use, checked and valid during the call.
// The calls come one at a time and pack by pack, so that a pulled dataset lies in order in its file.
func (s *snapshot) fetch(ctx context.Context, refs blocks.Refs, use func(blocks.Ref, []byte) error) error {
	if err := s.loadIndexes(ctx); err != nil {
		return err
	}
	spans, err := s.spans(refs)
	if err != nil {
		return err
	}
	work := newWorkerPool(ctx, parallelReads)
	previous := make(chan struct{})
	close(previous)
	for _, sp := range spans {
		turn, done := previous, make(chan struct{})
		previous = done
		work.start(sp.size, func(ctx context.Context) error {
			err := s.fetchSpan(ctx, sp, turn, use)
			if err == nil {
				close(done)
			}
			return err
		})
	}
	return work.wait()
}

func (s *snapshot) fetchSpan(ctx context.Context, sp *span, turn <-chan struct{}, use func(blocks.Ref, []byte) error) error {
	loan := blocks.Buffer(sp.size)
	defer loan.Release()
	if err := s.read(ctx, sp.pack.Name, sp.offset, loan.Data()); err != nil {
		return damaged(sp.pack.Name, err)
	}
	block := func(ref blocks.Ref) []byte { return loan.Data()[s.places[ref].offset-sp.offset:][:ref.Size] }
	for _, ref := range sp.refs {
		_, err := ondisk.Open(ref.Kind, block(ref))
		if err == nil && blocks.RefOf(block(ref)) != ref {
			err = errs.Corruptf("another block is in its place")
		}
		if err != nil {
			return damaged(sp.pack.Name, fmt.Errorf("%v: %w", ref, err))
		}
	}
	select {
	case <-turn:
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, ref := range sp.refs {
		if err := use(ref, block(ref)); err != nil {
			return err
		}
	}
	return nil
}

// A tree reads the manifests of a transfer: from memory, else from the local file, else from the remote.
type tree struct {
	ctx    context.Context
	local  *blocks.File // may be nil
	remote *snapshot
}

func (t tree) side(root blocks.Ref) replica.Side {
	return replica.Side{ManifestReader: t, Root: root, File: t.local}
}

// read passes manifests to use, and fetches together those that are not at hand.
func (t tree) read(refs blocks.Refs, use func(block []byte) error) error {
	var missing blocks.Refs
	for _, ref := range refs {
		block, err := t.remote.manifests[ref], error(nil)
		if block == nil && t.local != nil {
			block, err = t.local.Read(nil, ref)
		}
		if err == nil && block != nil {
			if err := use(block); err != nil {
				return err
			}
			continue
		}
		if err := t.remote.loadIndexes(t.ctx); err != nil {
			return err
		}
		if _, there := t.remote.places[ref]; !there && err != nil {
			return fmt.Errorf("in the store: %w", err)
		}
		missing = append(missing, ref)
	}
	if len(missing) == 0 {
		return t.ctx.Err()
	}
	return t.remote.fetch(t.ctx, missing, func(ref blocks.Ref, block []byte) error {
		t.remote.manifests[ref] = slices.Clone(block)
		return use(block)
	})
}

// Manifest implements blocks.ManifestReader.
func (t tree) Manifest(ref blocks.Ref, body any) error {
	if ref.IsZero() {
		return nil
	}
	return t.read(blocks.Refs{ref}, func(block []byte) error {
		_, err := blocks.DecodeManifest(block[ondisk.HeaderSize:], body)
		return err
	})
}

// walk lists what a plan's root reaches.
func (t tree) walk(plan replica.Plan) (blocks.Tree, error) {
	maps.Copy(t.remote.manifests, plan.Made)
	return blocks.Walk(t.read, plan.Root, nil)
}
