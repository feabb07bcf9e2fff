package store

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"reflect"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store/internal/segments"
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
	d := Diff{differing(loaders), differing(blobs), []ReservoirChange{}}
	for _, pair := range reservoirs {
		slots, err := changedSlots(ctx, c, to, pair)
		if err != nil {
			return Diff{}, err
		}
		if slots > 0 || pair.differs() {
			d.Reservoirs = append(d.Reservoirs, ReservoirChange{pair, slots})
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

func changedSlots(ctx context.Context, from, to *Checkpoint, pair Change[ReservoirStats]) (int, error) {
	if pair.From == nil || pair.To == nil {
		return cmp.Or(pair.From, pair.To).Held, nil
	}
	before, err := OpenReservoirAt(from, pair.Name, codec.Raw{Stored: pair.From.Codec})
	if err != nil {
		return 0, err
	}
	defer before.set.Release()
	after, err := OpenReservoirAt(to, pair.Name, codec.Raw{Stored: pair.To.Codec})
	if err != nil {
		return 0, err
	}
	defer after.set.Release()

	changed := max(before.Len(), after.Len()) - min(before.Len(), after.Len())
	var old Batch
	defer old.Release()
	readBoth := func(b *Batch, slots []int) error {
		return cmp.Or(ctx.Err(), before.ReadSlots(&old, slots), after.ReadSlots(b, slots))
	}
	err = readInBatches(segments.Unshared(before.set, after.set), readBoth, func(b *Batch, i int) error {
		if !bytes.Equal(old.Data(i), b.Data(i)) {
			changed++
		}
		return nil
	})
	return changed, err
}
