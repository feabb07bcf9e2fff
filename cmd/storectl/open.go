package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

// An opener runs work on the store at path, and closes it.
type opener func(path string, work func(*store.Store) error) error

// readStore is the opener that never creates or changes the file, and never keeps a trainer from starting.
func readStore(path string, work func(*store.Store) error) error {
	return withStore(path, &store.Options{ReadOnly: true, Yield: true}, work)
}

// readStores adds the stores at paths to those already open, as readStore opens them, and runs work on all.
func readStores(paths []string, open []*store.Store, work func([]*store.Store) error) error {
	if len(paths) == 0 {
		return work(open)
	}
	return readStore(paths[0], func(st *store.Store) error { return readStores(paths[1:], append(open, st), work) })
}

// writeStore is the opener that changes an existing store.
func writeStore(path string, work func(*store.Store) error) error {
	return withStore(path, &store.Options{MustExist: true}, work)
}

// createStore is the opener that makes the store if it is missing. If work then fails, none is left behind.
func createStore(path string, work func(*store.Store) error) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return writeStore(path, work)
	}
	stillThere := false
	err := withStore(path, nil, func(st *store.Store) error {
		err := work(st)
		if objects, _ := st.List(); err != nil && len(objects)+len(st.Checkpoints()) == 0 {
			stillThere = os.Remove(path) != nil // under the lock, except on Windows
		}
		return err
	})
	if stillThere {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// checkStorePaths refuses "-", which a user means as a stream, and the "" of a variable that was not set.
func checkStorePaths(paths ...string) error {
	switch {
	case slices.Contains(paths, "-"):
		return usagef("a store is a file, and cannot be standard input or output")
	case slices.Contains(paths, ""):
		return usagef("the path of a store is empty")
	}
	return nil
}

func withStore(path string, options *store.Options, work func(*store.Store) error) error {
	if err := checkStorePaths(path); err != nil {
		return err
	}
	st, err := store.Open(path, options)
	if err != nil {
		return err
	}
	// A command cannot wait for room on the disk, so it gives up a store that Close leaves open.
	return errors.Join(work(st), st.Close(), st.Abort())
}

// An amendment is a command's change to the run state: to a reservoir, or to a loader's position.
type amendment struct {
	cmd     *cobra.Command
	allowed bool // on a store with checkpoints
	// Checkpoint is the one that holds the change, or 0. Embed the amendment in a JSON result to show it.
	Checkpoint int `json:"checkpoint,omitempty"`
	// Replaced is the automatic checkpoint that keeps a run state which had moved past the newest, or 0.
	Replaced int             `json:"replaced_state,omitempty"`
	SetAside *store.SetAside `json:"set_aside,omitempty"`
}

// amendmentFlag gives a command the --checkpoint flag.
func amendmentFlag(cmd *cobra.Command) *amendment {
	m := &amendment{cmd: cmd}
	cmd.Flags().BoolVar(&m.allowed, "checkpoint", false, "on a store with checkpoints, apply the change to the newest and keep the result as a new one")
	return m
}

// apply makes the change, all or nothing, and not after Ctrl-C. Open loaders and reservoirs inside it.
func (m *amendment) apply(st *store.Store, change func() error) error {
	if newest, err := st.FindCheckpoint(latest); err == nil && !m.allowed {
		return usagef("%s has checkpoints, so this would change what its run resumes from; "+
			"add --checkpoint to apply it to checkpoint %d (step %d) and keep the result as a new one", st.Path(), newest.ID, newest.Step)
	}
	made, err := st.Amend(func() error { return cmp.Or(change(), m.cmd.Context().Err()) })
	if made != nil {
		m.Checkpoint, m.SetAside = made.ID, made.SetAside
	}
	if m.SetAside != nil {
		m.Replaced = m.SetAside.Checkpoint
	}
	return err
}

// suffix ends a line that reports the change.
func (m *amendment) suffix() string {
	if m.Checkpoint == 0 {
		return ""
	}
	return fmt.Sprintf(", as checkpoint %d%s", m.Checkpoint, spellSetAside(m.SetAside))
}

// spellSetAside ends a line that reports a new checkpoint.
func spellSetAside(aside *store.SetAside) string {
	if aside == nil {
		return ""
	}
	return fmt.Sprintf(" (%v)", aside)
}
