package main

import (
	"bytes"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) lsCommand() *cobra.Command {
	var at string
	cmd := &cobra.Command{
		Use:   "ls STORE",
		Short: "List the datasets, arrays, reservoirs and loaders",
		Example: `  storectl ls data.db
  storectl ls run.db --at latest`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readStore(args[0], func(st *store.Store) error { return a.list(st, at) })
		},
	}
	atFlag(cmd, &at)
	return cmd
}

func (a *app) list(st *store.Store, at string) error {
	objects, err := listObjects(st, at)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, o := range objects {
		d, err := o.can().describe(o)
		if err == nil && a.json {
			err = a.printMerged(o.identity(), d.stats)
		}
		if err != nil {
			return err
		}
		rows = append(rows, []string{o.name, string(o.kind), d.summary})
	}
	if a.json {
		return nil
	}
	return a.table(rows)
}

type identity struct {
	Name string     `json:"name"`
	Kind store.Kind `json:"kind"`
}

func (o object) identity() identity { return identity{o.name, o.kind} }

// printMerged prints the fields of several structs as one JSON object.
func (a *app) printMerged(parts ...any) error {
	var fields [][]byte
	for _, part := range parts {
		text, err := json.Marshal(part)
		if err != nil {
			return err
		}
		if part != nil && len(text) > len("{}") {
			fields = append(fields, text[1:len(text)-1])
		}
	}
	return a.printf("{%s}", bytes.Join(fields, []byte(",")))
}
