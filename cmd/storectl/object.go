package main

import (
	"strconv"

	"github.com/spf13/cobra"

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
	case store.KindReservoir:
		return kind{describe: describeReservoir}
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
func findObject(st *store.Store, name, at string) (object, error) {
	objects, err := listObjects(st, at)
	if err != nil {
		return object{}, err
	}
	for _, o := range objects {
		if o.name == name {
			return o, nil
		}
	}
	return object{}, notFoundf("%s has nothing named %q", st.Path(), name)
}

// listObjects returns what the store holds, or what its checkpoint at does if that is not "".
func listObjects(st *store.Store, at string) (objects []object, err error) {
	if at != "" {
		_, err := strconv.Atoi(at)
		return nil, err
	}
	for _, o := range st.List() {
		objects = append(objects, object{store: st, name: o.Name, kind: o.Kind})
	}
	return objects, nil
}
