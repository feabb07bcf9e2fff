package main

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) lsCommand() *cobra.Command {
	var at string
	cmd := &cobra.Command{
		Use:   "ls STORE",
		Short: "List the datasets, arrays, reservoirs and loaders",
		Long: `List what a store holds, a line for each object. With --at, list the reservoirs,
blobs and loaders of a checkpoint.`,
		Example: `  storectl ls data.db
  storectl ls run.db --at latest`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readStore(args[0], func(st *store.Store) error { return a.list(st, at) })
		},
	}
	atFlag(cmd, &at)
	return cmd
}

// list goes on past an object that it cannot read, and then fails.
func (a *app) list(st *store.Store, at string) error {
	objects, err := listObjects(st, at)
	if at != "" && err != nil {
		return err
	}
	var rows [][]string
	failures := []error{err}
	for _, o := range objects {
		d, err := o.can().describe(o)
		if err != nil {
			failures = append(failures, err)
			d = description{stats: map[string]string{"error": err.Error()}, summary: "cannot be read"}
		}
		if !a.json {
			rows = append(rows, []string{o.name, string(o.kind), d.summary})
		} else if err := a.printMerged(o.identity(), d.stats); err != nil {
			return err
		}
	}
	return errors.Join(append(failures, a.table(rows))...)
}

type identity struct {
	Name string     `json:"name"`
	Kind store.Kind `json:"kind"`
}

func (o object) identity() identity { return identity{o.name, o.kind} }

// printMerged prints the fields of several structs or maps as one JSON object. A part may be nil.
func (a *app) printMerged(parts ...any) error {
	var fields [][]byte
	for _, part := range parts {
		text, err := json.Marshal(part)
		if err != nil {
			return err
		}
		if text[0] == '{' && len(text) > len("{}") {
			fields = append(fields, text[1:len(text)-1])
		}
	}
	return a.printf("{%s}", bytes.Join(fields, []byte(",")))
}
