package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
)

// Packs under a smallPacks-th of the usual size are joined once there are that many.
const smallPacks = 16

// Pruned reports a prune.
type Pruned struct {
	// Deleted is how many objects were deleted, and DeletedBytes their size.
	Deleted      int `json:"deleted"`
	DeletedBytes int `json:"deleted_bytes"`
	// WrittenBytes is the size of the objects written, to hold the live blocks of some that were deleted.
	WrittenBytes int `json:"written_bytes"`
	// KeptBytes is the size of the packs and indexes that remain.
	KeptBytes int `json:"kept_bytes"`
}

// Prune deletes the objects that the remote's state does not need, and rewrites packs that are
// mostly dead or small. It is safe beside any push, pull or prune. What an unfinished push
// sent stays until another push succeeds. A missing or short pack is store.ErrCorrupt.
func (r *Remote) Prune(ctx context.Context) (Pruned, error) {
	var result Pruned
	s := &session{Remote: r}
	sweep := func(snap *snapshot) error { return snap.sweep(ctx, &result) }
	err := s.onNewest(ctx, sweep) // first, in case there is no room to write
	if err == nil {
		err = s.onNewest(ctx, func(snap *snapshot) error { return snap.repack(ctx) })
	}
	// Pushes that never pause may keep a repack from being published. The next prune takes over its packs.
	if s.sent > 0 && (err == nil || errors.Is(err, errLost)) {
		err = s.onNewest(ctx, sweep)
	}
	result.WrittenBytes = s.sent
	return result, r.about("pruning", err)
}

func (s *snapshot) sweep(ctx context.Context, result *Pruned) error {
	if s.Generation == 0 {
		return s.whyEmpty(ctx)
	}
	if err := s.loadIndexes(ctx); err != nil {
		return err
	}
	sizes, err := s.objects.list(ctx, dataFolder)
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, ref := range s.Indexes {
		needed[ref.Name] = true
	}
	packs, _ := s.packs()
	for _, p := range packs {
		needed[p.Name] = true
		if size := sizes[p.Name]; size == 0 {
			return damaged(p.Name, errGone)
		} else if size < p.size() {
			return damaged(p.Name, errCutShort)
		}
	}
	states, _, err := s.listStates(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(states, func(name string, _ int) bool { return !outdated(name, s.Generation) })

	garbage := states
	result.KeptBytes = 0
	for name, size := range sizes {
		match := dataPattern.FindStringSubmatch(name)
		if match == nil {
			continue // someone else's file
		}
		if era, _ := strconv.Atoi(match[2]); !needed[name] && era < *s.era(role(match[1])) {
			garbage[name] = size
		} else {
			result.KeptBytes += size
		}
	}
	work := newWorkerPool(ctx, parallelReads)
	for name, size := range garbage {
		work.start(0, func(ctx context.Context) error {
			err := s.objects.remove(ctx, name)
			if err == nil {
				s.count(&result.Deleted, 1)
				s.count(&result.DeletedBytes, size)
			}
			return err
		})
	}
	return work.wait()
}

// wasteful returns the live blocks of the packs that are worth rewriting.
func (s *snapshot) wasteful() (refs blocks.Refs) {
	packs, live := s.packs()
	small := func(p *pack) bool { return p.size() < s.packSize/smallPacks }
	join := len(slices.DeleteFunc(slices.Clone(packs), func(p *pack) bool { return !small(p) })) >= smallPacks
	for _, p := range packs {
		if join && small(p) || 2*live[p] < p.Blocks.Bytes() {
			for ref, at := range p.places() {
				if s.places[ref] == at {
					refs = append(refs, ref)
				}
			}
		}
	}
	return refs
}

func (s *snapshot) repack(ctx context.Context) error {
	if err := s.loadIndexes(ctx); err != nil {
		return err
	}
	moving := s.wasteful()
	if len(moving) == 0 {
		return nil
	}
	u := upload{snapshot: s, role: pruner, located: maps.Clone(s.places)}
	moving, err := u.adopt(ctx, moving)
	if err == nil {
		err = u.send(ctx, moving, s.copyBlocks)
	}
	if err != nil {
		return err
	}
	return s.publishPlaces(ctx, pruner, s.Root, u.located, u.added)
}

// copyBlocks is the source of the remote's own blocks.
func (s *snapshot) copyBlocks(ctx context.Context, dst []byte, refs blocks.Refs) error {
	room := make(map[blocks.Ref][]byte, len(refs))
	for _, ref := range refs {
		room[ref], dst = dst[:ref.Size], dst[ref.Size:]
	}
	return s.fetch(ctx, refs, func(ref blocks.Ref, block []byte) error {
		copy(room[ref], block)
		return nil
	})
}
