package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff STORE CHECKPOINT [CHECKPOINT]",
		Short: "Show what changed between two checkpoints",
		Long: `Show the loaders, blobs and reservoirs that differ between two checkpoints, or
between one and the latest. A slot has changed if it holds other bytes, or is
filled in only one of the two. The exit status is 0 whether or not they differ.`,
		Example: `  storectl diff run.db 11 12
  storectl diff run.db before-tuning`,
		RunE: func(_ *cobra.Command, args []string) error {
			args = append(args, latest)
			return readStore(args[0], func(st *store.Store) error { return a.diff(st, args[1], args[2]) })
		},
	}
}

func (a *app) diff(st *store.Store, first, second string) error {
	from, err := st.FindCheckpoint(first)
	if err != nil {
		return err
	}
	to, err := st.FindCheckpoint(second)
	if err != nil {
		return err
	}
	d, err := from.Diff(a.ctx, to)
	if err != nil {
		return err
	}
	if a.json {
		return a.printMerged(map[string]any{"from": from, "to": to}, d)
	}
	var rows [][]string
	for _, c := range d.Loaders {
		rows = append(rows, changeRow(store.KindLoader, c, spellPosition, loaderChanges))
	}
	for _, c := range d.Reservoirs {
		rows = append(rows, changeRow(store.KindReservoir, c.Change, spellReservoir, func(from, to store.ReservoirStats) []string {
			return append(reservoirChanges(from, to), counted(c.Slots, "slot")+" changed")
		}))
	}
	for _, c := range d.Blobs {
		size := func(s store.BlobStats) string { return byteSize(s.Size) }
		rows = append(rows, changeRow(kindBlob, c, size, func(from, to store.BlobStats) []string {
			return append([]string{"other contents"}, shift("bytes", from.Size, to.Size)...)
		}))
	}
	if len(rows) == 0 {
		rows = [][]string{{"The loaders, reservoirs and blobs are the same."}}
	}
	return cmp.Or(a.printf("%s -> %s", spellCheckpoint(from), spellCheckpoint(to)), a.table(rows))
}

func changeRow[T any](kind store.Kind, c store.Change[T], spell func(T) string, changes func(from, to T) []string) []string {
	row := []string{c.Name, string(kind)}
	switch {
	case c.From == nil:
		return append(row, "added: "+spell(*c.To))
	case c.To == nil:
		return append(row, "removed: "+spell(*c.From))
	}
	return append(row, strings.Join(changes(*c.From, *c.To), ", "))
}

func loaderChanges(from, to store.LoaderState) []string {
	return slices.Concat(
		shift("step", from.Position.Step, to.Position.Step),
		shift("epoch", from.Position.Epoch, to.Position.Epoch),
		shift("order", spellSpec(from), spellSpec(to)),
		shift("order version", from.Version, to.Version),
		shift("reads", spellList(from.Datasets), spellList(to.Datasets)),
		shift("chunks", from.Chunks, to.Chunks),
		shift("rows", from.Rows, to.Rows),
		shift("data", from.Fingerprint, to.Fingerprint),
	)
}

func reservoirChanges(from, to store.ReservoirStats) []string {
	return slices.Concat(
		shift("capacity", from.Capacity, to.Capacity),
		shift("held", from.Held, to.Held),
		shift("seen", from.Seen, to.Seen),
		shift("drawn", from.Draws, to.Draws),
		shift("policy", from.Policy, to.Policy),
		shift("codec", from.Codec, to.Codec),
		shift("seed", from.Seed, to.Seed),
		shift("stream", from.Stream, to.Stream),
	)
}

// shift spells the change of a value, if there is one.
func shift[T comparable](what string, from, to T) []string {
	if from == to {
		return nil
	}
	spell := func(value any) string {
		if n, ok := value.(int); ok {
			return number(n)
		}
		return fmt.Sprint(value)
	}
	return []string{what + " " + spell(from) + " -> " + spell(to)}
}
