package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/samplestore/samplestore/store"
)

func (a *app) blobCommand() *cobra.Command {
	var at string
	cmd := &cobra.Command{
		Use:   "blob STORE BLOB",
		Short: "Write out a checkpoint's model or other blob",
		Long: `Write a blob of the latest checkpoint, or of the one that --at names, to standard
output. "storectl ls STORE --at CHECKPOINT" lists the blobs. With --json the
bytes are in base64.`,
		Example: `  storectl blob run.db model > model.bin
  storectl blob run.db model --at best > best.bin`,
		RunE: func(_ *cobra.Command, args []string) error {
			return readStore(args[0], func(st *store.Store) error {
				o, err := findKind(st, kindBlob, args[1], cmp.Or(at, latest))
				if err != nil {
					return err
				}
				return a.exportBlob(o, exportFlags{})
			})
		},
	}
	atFlag(cmd, &at)
	return cmd
}

func (a *app) exportBlob(o object, flags exportFlags) error {
	if flags.format != "" {
		return usagef("a blob has no formats: it is written as it is")
	}
	all, err := o.at.Blobs()
	if err != nil {
		return err
	}
	size := all[o.name].Size
	if a.out.isTerminal() && size > 64<<10 {
		return usagef("blob %q has %s; send it to a file or a pipe", o.name, byteSize(size))
	}
	blob, err := o.at.Blob(o.name)
	if err != nil {
		return err
	}
	p := a.startOutputProgress(o.name, byteSize)
	defer p.stop()
	blob = p.meter(blob, int64(size))
	if !a.json {
		_, err = io.Copy(a.out, blob)
		return err
	}
	fmt.Fprintf(a.out, `{"checkpoint":%d,"size":%d,"base64":"`, o.at.ID, size)
	encoder := base64.NewEncoder(base64.StdEncoding, a.out)
	if _, err := io.Copy(encoder, blob); err != nil {
		return err
	}
	return cmp.Or(encoder.Close(), a.printf(`"}`))
}
