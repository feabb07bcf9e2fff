package main

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

// An object is what a command's NAME stands for.
type object struct {
	store *store.Store
	name  string
	kind  store.Kind
	// at is the checkpoint of --at. If it is nil, the object is read as it is now.
	at *store.Checkpoint
}

// kindBlob is the kind of an object that only checkpoints have.
const kindBlob store.Kind = "blob"

// A description is what ls and stat say of an object.
type description struct {
	stats   any        // a struct, whose JSON fields follow name and kind
	summary string     // for ls
	facts   [][]string // for stat: a heading and a value each
}

// A kind is how the commands that take any object treat one kind. What it cannot do is nil.
type kind struct {
	describe func(o object) (description, error)
	get      func(a *app, o object, keys []string, flags getFlags) error
	export   func(a *app, o object, flags exportFlags) error
}

func (o object) can() kind {
	switch o.kind {
	case store.KindDataset:
		return kind{describe: describeDataset, get: (*app).getSequences, export: (*app).exportDataset}
	case store.KindArray:
		return kind{describe: describeArray, get: (*app).getValues, export: (*app).exportArray}
	case store.KindReservoir:
		return kind{describe: describeReservoir, get: (*app).getSlots, export: (*app).exportReservoir}
	case kindBlob:
		return kind{describe: describeBlob, export: (*app).exportBlob}
	case store.KindLoader:
		return kind{describe: describeLoader}
	}
	return kind{describe: func(object) (description, error) { return description{}, nil }}
}

// cannot refuses a command that does not apply to the object's kind.
func (o object) cannot(command string) error {
	return usagef("%s does not apply to %s %q", command, o.kind, o.name)
}

// atFlag gives a command the --at flag.
func atFlag(cmd *cobra.Command, at *string) {
	cmd.Flags().StringVar(at, "at", "", "read the run state at this `CHECKPOINT`: an id, a name or \"latest\"")
}

// readObject runs work on an object of a store that is opened for reading.
func readObject(path, name, at string, work func(object) error) error {
	return readStore(path, func(st *store.Store) error {
		o, err := findObject(st, name, at)
		if err != nil {
			return err
		}
		return work(o)
	})
}

// findObject looks a name up in the store, or in its checkpoint at if that is not "".
// Loaders have names of their own, and are found last.
func findObject(st *store.Store, name, at string) (object, error) { return findKind(st, "", name, at) }

// findKind is findObject among the objects of one kind, or of any if that is "".
func findKind(st *store.Store, kind store.Kind, name, at string) (object, error) {
	objects, err := listObjects(st, at)
	var others []string
	for _, o := range objects {
		if kind != "" && o.kind != kind {
			continue
		}
		if o.name == name {
			return o, nil
		}
		others = append(others, strconv.Quote(o.name))
	}
	if err != nil {
		return object{}, err
	}
	place := st.Path()
	if at != "" {
		if o, err := findKind(st, kind, name, ""); err == nil && !o.isRunState() {
			return object{}, usagef("%s %q is not part of a checkpoint; leave out --at", o.kind, name)
		}
		place = "checkpoint " + at + " of " + place
	}
	return object{}, errs.NotFoundf("%s has no %s %q%s", place, cmp.Or(kind, "object"), name, alternatives(others))
}

// alternatives ends a message that a name was not found.
func alternatives(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; it has " + spellList(names)
}

// listObjects returns what the store holds, or what its checkpoint at does if that is not "".
// With an error it returns those that it could list.
func listObjects(st *store.Store, at string) (objects []object, err error) {
	if at != "" {
		cp, err := st.FindCheckpoint(at)
		if err != nil {
			return nil, err
		}
		return checkpointObjects(st, cp)
	}
	list, err := st.List()
	for _, o := range list {
		objects = append(objects, object{store: st, name: o.Name, kind: o.Kind})
	}
	return objects, err
}

func checkpointObjects(st *store.Store, cp *store.Checkpoint) (objects []object, err error) {
	add := func(kind store.Kind, names iter.Seq[string]) {
		for _, name := range slices.Sorted(names) {
			objects = append(objects, object{st, name, kind, cp})
		}
	}
	reservoirs, reservoirsErr := cp.Reservoirs()
	blobs, blobsErr := cp.Blobs()
	loaders, loadersErr := cp.Loaders()
	add(store.KindReservoir, maps.Keys(reservoirs))
	add(kindBlob, maps.Keys(blobs))
	add(store.KindLoader, maps.Keys(loaders))
	return objects, cmp.Or(reservoirsErr, blobsErr, loadersErr)
}

func (o object) isRunState() bool { return o.kind == store.KindReservoir || o.kind == store.KindLoader }

// loaderFlag gives a command the --loader flag, and returns the kind that NAME must then have, or "".
func loaderFlag(cmd *cobra.Command) func() store.Kind {
	loader := cmd.Flags().Bool("loader", false, "NAME is a loader, although another object has that name too")
	return func() store.Kind {
		if *loader {
			return store.KindLoader
		}
		return ""
	}
}
