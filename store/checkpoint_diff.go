package store

import (
	"cmp"
	"context"
	"maps"
	"reflect"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// A Diff lists what differs between two checkpoints, each list by name.
type Diff struct {
	Loaders    []Change[LoaderState] `json:"loaders"`
	Blobs      []Change[BlobStats]   `json:"blobs"`
	Reservoirs []ReservoirChange     `json:"reservoirs"`
}

// A Change is one thing as two checkpoints have it. From or To is nil if that checkpoint lacks it.
type Change[T any] struct {
	Name string `json:"name"`
	From *T     `json:"from"`
	To   *T     `json:"to"`
}

// A ReservoirChange is the Change of a reservoir, whose counts may be the same although its samples are not.
type ReservoirChange struct {
	Change[ReservoirStats]
	// Slots counts those that hold other bytes, or are filled in one checkpoint only.
	Slots int `json:"changed_slots"`
}

// Diff compares the checkpoint with another. It reads no blob, and only those samples that the two do not share.
func (c *Checkpoint) Diff(ctx context.Context, to *Checkpoint) (Diff, error) {
	loaders, loadersErr := pairUp(c, to, (*Checkpoint).Loaders)
	blobs, blobsErr := pairUp(c, to, (*Checkpoint).Blobs)
	reservoirs, reservoirsErr := pairUp(c, to, (*Checkpoint).Reservoirs)
	if err := cmp.Or(loadersErr, blobsErr, reservoirsErr); err != nil {
		return Diff{}, err
	}
	var heads [2]state.Head
	for i, side := range []*Checkpoint{c, to} {
		var held *blocks.Pin
		if err := side.readHead(func(head state.Head) error {
			heads[i], held = head, blocks.NewPin(side.store.file, side.head)
			return nil
		}); err != nil {
			return Diff{}, err
		}
		defer held.Release()
	}
	d := Diff{differing(loaders), differing(blobs), []ReservoirChange{}}
	for _, pair := range reservoirs {
		change, err := ReservoirChange{Change: pair}, error(nil)
		if before, after := heads[0].Reservoir(pair.Name), heads[1].Reservoir(pair.Name); before.IsZero() || after.IsZero() {
			change.Slots = cmp.Or(pair.From, pair.To).Held
		} else if before != after {
			change.Slots, err = changedSlots(ctx, pair.Name, [2]*Checkpoint{c, to}, [2]blocks.Ref{before, after})
		}
		if err != nil {
			return Diff{}, err
		}
		if change.Slots > 0 || pair.differs() {
			d.Reservoirs = append(d.Reservoirs, change)
		}
	}
	return d, nil
}

func (c Change[T]) differs() bool { return !reflect.DeepEqual(c.From, c.To) }

func differing[T any](pairs []Change[T]) []Change[T] {
	changes := []Change[T]{}
	for _, pair := range pairs {
		if pair.differs() {
			changes = append(changes, pair)
		}
	}
	return changes
}

// pairUp matches by name all that list finds in either checkpoint.
func pairUp[T any](from, to *Checkpoint, list func(*Checkpoint) (map[string]T, error)) (pairs []Change[T], err error) {
	before, err := list(from)
	if err != nil {
		return nil, err
	}
	after, err := list(to)
	if err != nil {
		return nil, err
	}
	find := func(in map[string]T, name string) *T {
		if value, ok := in[name]; ok {
			return &value
		}
		return nil
	}
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, name := range sortedKeys(either) {
		pairs = append(pairs, Change[T]{name, find(before, name), find(after, name)})
	}
	return pairs, nil
}

// changedSlots compares a reservoir's manifests in two checkpoints, which the caller has pinned.
func changedSlots(ctx context.Context, name string, in [2]*Checkpoint, manifests [2]blocks.Ref) (int, error) {
	var sides [2]*Reservoir[[]byte]
	for i, c := range in {
		r, err := reservoir.OpenSaved(c.store.reservoirs, name, manifests[i], codec.Raw{})
		if err != nil {
			return 0, c.about(err)
		}
		defer reservoir.ReleaseSaved(r)
		sides[i] = r
	}
	return reservoir.CountChanged(ctx, sides[0], sides[1])
}
